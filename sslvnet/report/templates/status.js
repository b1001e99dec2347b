// The latest run. `status.js` beside the page is newer than the page whenever a run has begun since.
const HOUR = 3600e3, OLD = 26 * HOUR, ASK_EVERY = 60e3;
const ENDINGS = {clean: "It was clean.", attention: "It needs attention.", failed: "It failed.", interrupted: "It was killed.", running: "It has not finished."};
let latest = data.status, asking = false;

const moment = text => new Date(text).toLocaleString("en-GB", {day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short"});

function ago(text) {
  const hours = Math.max(Date.now() - new Date(text), 0) / HOUR;
  const [count, unit] = hours >= 48 ? [hours / 24, "day"] : hours >= 1 ? [hours, "hour"] : [hours * 60, "minute"];
  return `${counted(Math.floor(count), unit)} ago`;
}

function warnings(run, heard) {
  const renew = "run sslvnet report";
  const running = run.outcome === "running";
  return [
    !heard && (data.links.signed
      ? ["This page's links have expired, or the store cannot be reached.", `Pictures and the latest run cannot be shown. For a new link, ${renew}.`]
      : ["The latest run cannot be read.", "This page may be old: status.js is not beside it."]),
    running && ["A run has not finished.", `It is still going, or it was killed: it was last heard from ${ago(run.written_at)}. Visits may be missing from this page.`],
    ["failed", "interrupted"].includes(run.outcome) && ["The latest run did not complete.", "Visits may be missing from this page."],
    !running && Date.now() - new Date(run.finished_at ?? run.started_at) > OLD && ["This page is old.", `No run has ended since ${moment(run.finished_at ?? run.started_at)}.`],
    !running && String(run.parts) !== String(data.parts) && ["This page is behind the results.", `Reload it. If this notice stays, ${renew}.`],
    ...run.problems.map(problem => ["", problem]),
    !running && run.pending > 0 && ["", `${counted(run.pending, "file")} still waiting to be screened.`],
  ].filter(Boolean);
}

function showStatus(run, heard = true) {
  latest = run;
  const unread = lists.files.filter(file => ["failed", "deferred"].includes(file.status)).length;
  $("outcome").replaceChildren(`The latest run began ${moment(run.started_at)}. `,
    el("b", {class: run.outcome === "clean" ? "good" : "bad"}, ENDINGS[run.outcome]),
    unread ? el("a", {href: "#view=files"}, `${lists.files.length < data.files.total && !lists.files.some(file => file.status === "skipped") ? "At least " : ""}${counted(unread, "file")} could not be read.`) : "");
  const alerts = el("div", {}, warnings(run, heard).map(([head, text]) => el("p", {class: "card alert"}, head && el("b", {}, head + " "), text)));
  if (alerts.textContent !== $("alerts").textContent) $("alerts").replaceChildren(alerts);
  const counts = [...document.querySelectorAll("[data-count]")].map(heading => heading.dataset.count);
  $("runs").replaceChildren(...[run, ...data.runs.filter(other => other.run_id !== run.run_id)].map(each => el("tr", {},
    el("td", {}, moment(each.started_at)), el("td", {class: each.outcome === "clean" ? null : "bad", title: each.problems.join("\n")}, each.outcome),
    counts.map(name => el("td", {}, number(each[name]))), el("td", {}, each.model_id))));
}

function askStatus() {
  if (asking) return;
  asking = true;
  // A signed link can take no more parameters, and forbids caching instead.
  const script = el("script", {src: data.links.status + (data.links.signed ? "" : `?${Date.now()}`)});
  script.onload = script.onerror = event => {
    if (event.type === "error") showStatus(latest, false);
    script.remove();
    asking = false;
  };
  document.head.append(script);
}

askStatus();
setInterval(askStatus, ASK_EVERY);
document.addEventListener("visibilitychange", () => document.hidden || askStatus());
