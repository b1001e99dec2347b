// One photograph, large. The tools stay as they are set from one photograph to the next.
const viewer = $("viewer"), stage = $("stage");
const tools = {map: 0, redFree: false, previous: 0};
let viewed = null, closing = false;

const mapsOf = photograph => Object.entries(photograph.maps);

// The same eye at the previous visit, the same field first. An unknown eye may be either.
function earlierShots({visit, photograph}) {
  const all = visitsById.get(visit.previous)?.photographs ?? [];
  return all.filter(other => !other.eye || !photograph.eye || other.eye === photograph.eye)
    .sort((a, b) => (b.field === photograph.field) - (a.field === photograph.field));
}

// A tool that steps through choices is off at 0.
const choice = (choices, step) => step ? choices[Math.min(step, choices.length) - 1] : undefined;

function pane(photograph, map, ...caption) {
  const frame = el("div", {class: "frame"}, pictureOf(photograph), map && picture(map[1], `${finding(map[0])} map`));
  const legend = map && el("div", {class: "legend"}, el("b", {}, `${finding(map[0])} map`),
    el("i", {}), el("span", {}, "weak", el("span", {}, "evidence"), "strong"), "Where the model looked, not an outline of lesions");
  return el("figure", {}, el("div", {class: "pane"}, frame), caption.length > 0 && el("figcaption", {}, caption), legend);
}

function drawViewer(visit, place) {
  const photograph = visit.photographs[place] ?? visit.photographs[0];
  viewed = {visit, photograph, place: visit.photographs.indexOf(photograph)};
  const before = visitsById.get(visit.previous), shots = earlierShots(viewed), earlier = choice(shots, tools.previous);
  const map = choice(mapsOf(photograph), tools.map), position = visitsInView().indexOf(visit);
  $("viewer-title").textContent = dotted(patientOf(visit), eyeOf(photograph));
  $("viewer-place").textContent = dotted(visit.site, visit.date, `photograph ${viewed.place + 1} of ${visit.photographs.length}`,
    position >= 0 && `visit ${number(position + 1)} of ${number(visitsInView().length)}`);
  stage.className = tools.redFree ? "red-free" : "";
  stage.replaceChildren(...earlier ? [
    pane(photograph, map, dotted("This visit", visit.date, eyeOf(photograph), outcomeOf(photograph))),
    pane(earlier, null, dotted("Previous visit", before.date, eyeOf(earlier), outcomeOf(earlier))),
  ] : [pane(photograph, map)]);

  const reachable = photograph.original && (location.protocol === "file:" || !address(photograph.original).startsWith("file:"));
  $("facts").replaceChildren(
    el("section", {"data-tone": photograph.decision ?? "ungradable"}, el("h3", {}, "This photograph"), judgement(photograph), bars(photograph),
      el("p", {class: "soft"}, photograph.file), reachable && el("a", {id: "original", href: address(photograph.original)}, "Open the original")),
    el("section", {"data-tone": visit.decision}, el("h3", {}, "This visit"), el("p", {class: "badges"}, badges(visit)), conclusion(visit),
      el("p", {class: "soft"}, `Visit ${visit.id}`)),
    el("section", {"data-tone": before?.decision}, el("h3", {}, "Previous visit"), before
      ? [el("p", {class: "badges"}, badges(before), before.date), ...conclusion(before), !shots.length && el("p", {class: "soft"}, "It has no photograph of this eye.")]
      : el("p", {class: "soft"}, "None is known.")),
    el("section", {class: "soft keys"}, el("p", {}, el("kbd", {}, "←"), " ", el("kbd", {}, "→"), " photograph"),
      el("p", {}, el("kbd", {}, "↑"), " ", el("kbd", {}, "↓"), " visit"), el("p", {}, "When zoomed, the arrows move the picture.")));
  setTool("map", map, mapsOf(photograph).length);
  setTool("red-free", tools.redFree, photograph.picture);
  setTool("zoom", false, photograph.picture);
  setTool("previous", earlier, shots.length);
  if (!viewer.open) viewer.showModal();
}

// Not `disabled`, which would drop the keyboard's focus.
function setTool(id, pressed, usable) {
  $(id).setAttribute("aria-pressed", Boolean(pressed));
  $(id).setAttribute("aria-disabled", !usable);
}

// To the picture's own pixels, and at least double. `x` and `y` are the shares to centre on.
function zoom(x = 0.5, y = 0.5, scale = null) {
  const on = stage.classList.toggle("zoomed");
  $("zoom").setAttribute("aria-pressed", on);
  for (const pane of stage.querySelectorAll(".pane")) {
    const image = pane.querySelector("img");
    const own = image ? Math.max(image.naturalWidth / pane.clientWidth, image.naturalHeight / pane.clientHeight) : 1;
    pane.style.setProperty("--zoom", on ? scale ?? Math.max(own, 2) : 1);
    pane.scrollTo(x * pane.scrollWidth - pane.clientWidth / 2, y * pane.scrollHeight - pane.clientHeight / 2);
  }
}

const pan = (x, y) => stage.querySelectorAll(".pane").forEach(pane => pane.scrollBy(x, y));

function stepVisit(by, toLast = false) {
  const all = visitsInView(), position = all.indexOf(viewed.visit), next = position >= 0 && all[position + by];
  if (next) go({visit: next.id, photo: toLast ? next.photographs.length - 1 : 0});
}

function stepPhotograph(by) {
  if (viewed.visit.photographs[viewed.place + by]) go({photo: viewed.place + by});
  else stepVisit(by, by < 0);
}

function retool(changes) {
  Object.assign(tools, changes);
  const pane = stage.querySelector(".pane"), zoomed = stage.classList.contains("zoomed");
  const place = [(pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth, (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight];
  const scale = Number(pane.style.getPropertyValue("--zoom"));
  drawViewer(viewed.visit, viewed.place);
  if (zoomed) zoom(...place, scale);
}

function closeViewer() {
  // Going back takes a moment, and a second key press must not go back twice.
  if (closing) return;
  closing = Boolean(history.state?.stepped);
  if (closing) history.back();
  else go({visit: "", photo: ""});
}

const after = (step, choices) => step >= choices.length ? 0 : step + 1;
const ACTIONS = {
  "photo-before": () => stepPhotograph(-1),
  "photo-after": () => stepPhotograph(1),
  "map": () => retool({map: after(tools.map, mapsOf(viewed.photograph)), redFree: false}),
  "red-free": () => retool({redFree: !tools.redFree, map: 0}),
  "zoom": () => zoom(),
  "previous": () => retool({previous: after(tools.previous, earlierShots(viewed))}),
  "close": closeViewer,
};
for (const [id, act] of Object.entries(ACTIONS)) {
  $(id).addEventListener("click", () => $(id).getAttribute("aria-disabled") === "true" || act());
}

const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
const LETTERS = {m: "map", r: "red-free", z: "zoom", p: "previous", escape: "close"};
document.addEventListener("keydown", event => {
  const arrow = ARROWS[event.key], tool = LETTERS[event.key?.toLowerCase()];
  if (!viewer.open || event.altKey || event.ctrlKey || event.metaKey || !(arrow || tool)) return;
  event.preventDefault();
  if (tool) $(tool).click();
  else if (stage.classList.contains("zoomed")) pan(150 * arrow[0], 150 * arrow[1]);
  else if (arrow[0]) stepPhotograph(arrow[0]);
  else stepVisit(arrow[1]);
});
viewer.addEventListener("close", () => state().visit && !viewer.open && closeViewer());

let dragged = 0;
stage.addEventListener("pointerdown", () => dragged = 0);
stage.addEventListener("pointermove", event => {
  if (event.buttons !== 1 || event.pointerType !== "mouse") return;
  dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
  pan(-event.movementX, -event.movementY);
});
stage.addEventListener("click", event => {
  const box = event.target.closest(".frame")?.getBoundingClientRect();
  if (box && dragged < 5) zoom((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
});
