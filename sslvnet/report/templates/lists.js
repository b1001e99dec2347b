// Filter the lists, and draw one page of one.
const PER_PAGE = {visits: 50, retakes: 200, files: 200};
const CONTROLS = ["search", "site", "finding", "urgency", "night"];
const open = ["refer", "review", "ungradable"].reduce((sum, kind) => sum + data.counts[kind], 0);
const TOTALS = {visits: open + data.counts.no_finding, retakes: data.retakes.total, files: data.files.total};
let view = "visits", matches = [], drawn = null;

const visitsInView = () => view === "visits" ? matches : [...new Set(matches.map(item => visitsById.get(item.visit)).filter(Boolean))];

const NO_SITE = " ";
const siteOf = item => folded(item.site) || NO_SITE;

function hasWord(item, word) {
  item.words ??= folded([item.patient, item.site, item.file, ...(item.photographs ?? []).map(each => each.file)].join("\n"));
  // A number alone must not match every visit of a day or a month.
  return item.words.includes(word) || word === item.id || (word.length >= 7 && Boolean(item.date?.startsWith(word)));
}

function isChosen(visit, chosen, searching) {
  return (chosen.decision ? visit.decision === chosen.decision : searching || visit.decision !== "no_finding")
    && (!chosen.finding || visit.findings.includes(chosen.finding))
    && (!chosen.urgency || visit.urgent === (chosen.urgency === "urgent"))
    && (!chosen.night || visit.tonight === (chosen.night === "last"));
}

function filtered(chosen) {
  const words = folded(chosen.search).split(/\s+/).filter(Boolean);
  const found = (lists[view] ?? []).filter(item => (!chosen.site || siteOf(item) === chosen.site)
    && (view !== "visits" || isChosen(item, chosen, words.length > 0)) && words.every(word => hasWord(item, word)));
  // Patient 12 comes before patients 112 and 120.
  const exact = item => words.includes(folded(item.patient));
  return words.length ? [...found.filter(exact), ...found.filter(item => !exact(item))] : found;
}

function table(headings, items, cells) {
  return [el("div", {class: "card scroll"}, el("table", {}, el("tr", {}, headings.map(heading => el("th", {}, heading))),
    items.map((item, place) => el("tr", {}, cells(item, place).map(cell => el("td", {}, cell))))))];
}

const whole = text => el("span", {class: "whole"}, text);

function retakeCells(retake, row) {
  const visit = visitsById.get(retake.visit), patient = retake.patient ?? "Not known";
  const place = Math.max(visit?.photographs.findIndex(photograph => photograph.file === retake.file), 0);
  return [visit ? opener(visit, place, {id: `retake-${row}`}, patient) : patient, retake.site, whole(retake.date), whole(eyeOf(retake)),
    retake.reason === "eye_missing" ? "This eye has no photograph" : why(retake.reason), badge(retake.decision, DECISIONS[retake.decision]), el("span", {class: "path"}, retake.file)];
}

const DRAWERS = {
  visits: items => items.map(card),
  retakes: items => table(["Patient", "Site", "Date", "Eye", "Why", "Visit", "File"], items, retakeCells),
  files: items => table(["File", "Status", "Why", "Patient", "Site", "Since"], items,
    file => [el("span", {class: "path"}, file.file), file.status, why(file.reason), file.patient, file.site, whole(file.since)]),
};

function leftOut() {
  const missing = (TOTALS[view] ?? 0) - (lists[view]?.length ?? 0);
  const unlisted = view === "visits" ? Math.max(open - lists.visits.length, 0) : 0;
  const what = view !== "visits" ? counted(missing, `more ${view.slice(0, -1)}`)
    : [unlisted && counted(unlisted, "less urgent open visit"), missing > unlisted && counted(missing - unlisted, "cleared visit")].filter(Boolean).join(" and ");
  $("left-out").hidden = !missing;
  $("left-out").replaceChildren(el("b", {}, `Not on this page, or in its search: ${what}.`), " For a page of one site or patient, run ",
    el("code", {}, "sslvnet report OUT --to FILE.html"), " with ", el("code", {}, "--site"), " or ", el("code", {}, "--patient"), ".");
}

function drawList(chosen) {
  view = chosen.view in DRAWERS || chosen.view === "runs" ? chosen.view : "visits";
  matches = filtered(chosen);
  for (const part of document.querySelectorAll("[data-views]")) part.hidden = !part.dataset.views.split(" ").includes(view);
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.dataset.view === view);
  for (const id of CONTROLS) {
    // A filter that an earlier night's page set must show, although nothing matches it now.
    if (chosen[id] && $(id).options && ![...$(id).options].some(option => option.value === chosen[id])) $(id).add(new Option(chosen[id], chosen[id]));
    if ($(id).value !== (chosen[id] ?? "")) $(id).value = chosen[id] ?? "";
  }
  for (const tile of document.querySelectorAll(".tile")) {
    tile.setAttribute("aria-pressed", tile.dataset.tone === chosen.decision || tile.dataset.tone === chosen.urgency);
  }
  const narrowed = [...CONTROLS, "decision"].some(name => chosen[name]), size = PER_PAGE[view];
  const pages = Math.ceil(matches.length / size) || 1, page = Math.max(Math.min(Number(chosen.page) || 0, pages - 1), 0);
  const noun = view === "visits" && !narrowed ? "open visit" : view.slice(0, -1);
  $("clear").hidden = !narrowed;
  $("shown").textContent = counted(matches.length, noun);
  $("list").replaceChildren(...matches.length ? DRAWERS[view](matches.slice(page * size, (page + 1) * size))
    : [el("p", {class: "card empty"}, narrowed ? "Nothing on this page matches." : `No ${noun}s.`)]);
  $("pager").hidden = pages < 2;
  $("page").textContent = `Page ${number(page + 1)} of ${number(pages)}`;
  for (const [id, to] of [["page-before", page - 1], ["page-after", page + 1]]) {
    $(id).disabled = to < 0 || to >= pages;
    $(id).onclick = () => {
      go({page: to}, true);
      scrollTo(0, 0);
      $("list").querySelector("a")?.focus({preventScroll: true});
    };
  }
  leftOut();
}

function draw() {
  const {visit, photo, ...chosen} = state();
  if (drawn !== JSON.stringify(chosen)) drawList(chosen);
  drawn = JSON.stringify(chosen);
  if (visitsById.has(visit)) {
    drawViewer(visitsById.get(visit), Number(photo) || 0);
  } else if (viewer.open) {
    viewer.close();
    returnTo(viewed);
  }
}

// Leaving the viewer lands on the photograph that was last in it.
function returnTo({visit, place}) {
  const position = view === "visits" ? matches.indexOf(visit) : -1;
  if (position < 0) return;
  go({page: Math.floor(position / PER_PAGE.visits)});
  const link = $(`open-${visit.id}-${place}`);
  link.focus({preventScroll: true});
  link.closest(".shot").scrollIntoView({block: "nearest"});
  rememberPlace();
}

function restore() {
  closing = false;
  draw();
  const {focus, top} = history.state ?? {};
  $(focus)?.focus({preventScroll: true});
  if (top !== undefined) scrollTo(0, top);
}

const sites = new Map(Object.values(lists).flat().map(item => [siteOf(item), item.site ?? "No site"]));
for (const [key, name] of [...sites].sort(([a], [b]) => a.localeCompare(b, "en", {numeric: true}))) $("site").add(new Option(name, key));
for (const label of data.labels) if (label !== "normal") $("finding").add(new Option(finding(label), label));
for (const id of CONTROLS) $(id).addEventListener("input", () => go({[id]: $(id).value, page: ""}));
for (const link of document.querySelectorAll("nav a")) {
  const total = {...TOTALS, visits: open}[link.dataset.view];
  link.lastElementChild.textContent = total === undefined ? "" : number(total);
  link.addEventListener("click", event => {
    event.preventDefault();
    go({view: link.dataset.view, page: ""}, true);
  });
}
for (const tile of document.querySelectorAll(".tile")) {
  const kind = tile.dataset.tone, name = kind === "urgent" ? "urgency" : "decision";
  tile.addEventListener("click", () => go({decision: "", urgency: "", page: "", [name]: state()[name] === kind ? "" : kind}));
}
$("clear").addEventListener("click", () => {
  go(Object.fromEntries([...CONTROLS, "decision", "page"].map(name => [name, ""])));
  $("search").focus();
});
$("search").form.addEventListener("submit", event => event.preventDefault());
document.addEventListener("keydown", event => {
  if (event.key !== "/" || viewer.open || event.target === $("search")) return;
  event.preventDefault();
  $("search").focus();
});
history.scrollRestoration = "manual";
addEventListener("popstate", restore);
addEventListener("beforeunload", rememberPlace);
restore();
