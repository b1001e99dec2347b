// A visit's card, and the pieces of it that the viewer shows too.
const badge = (tone, text) => el("span", {class: "badge", "data-tone": tone}, text);
const patientOf = visit => visit.patient === null ? "Patient not known" : `Patient ${visit.patient}`;
const outcomeOf = photograph => DECISIONS[photograph.decision] ?? "File not read";
const eyeOf = photograph => dotted(EYES.get(photograph.eye), photograph.field);

function badges(visit) {
  return [visit.urgent && badge("urgent", "Urgent"), badge(visit.decision, DECISIONS[visit.decision])];
}

function conclusion(visit) {
  return [
    visit.findings.length > 0 && el("p", {class: "finding"}, visit.findings.map(label => el("span", {}, finding(label, visit.grade)))),
    visit.reason && el("p", {class: "reason"}, why(visit.reason)),
    ...visit.verdicts.map(([eye, verdict, findings, grader]) => el("p", {class: "soft"},
      `Graded${grader ? " by " + grader : ""}: `,
      dotted(eye && EYES.get(eye), DECISIONS[verdict], ...findings.map(label => finding(label))))),
  ];
}

// Every finding, and the likeliest other diseases up to `most` rows.
function bars(photograph, most = Infinity) {
  const rows = data.labels
    .map((label, place) => ({label, percent: photograph.percents[place], found: photograph.decision === "refer" && photograph.labels.includes(label)}))
    .filter(row => row.percent != null && (row.label !== "normal" || most === Infinity))
    .sort((a, b) => b.found - a.found || b.percent - a.percent)
    .filter((row, place) => row.found || place < most);
  return el("div", {class: "bars"}, rows.map(({label, percent, found}) =>
    el("div", {class: found ? "found" : null, style: `--share: ${percent}%`},
      el("span", {}, finding(label)), el("span", {}, percent > 99 ? ">99%" : percent < 1 ? "<1%" : `${percent}%`))));
}

function judgement(photograph) {
  const graded = photograph.grade > 0 && photograph.decision !== "ungradable";
  return [
    el("p", {class: "outcome"}, dotted(outcomeOf(photograph), graded && `${GRADES[photograph.grade]} retinopathy`)),
    photograph.reason && el("p", {class: "soft"}, why(photograph.reason)),
  ];
}

function picture(link, description, lazy = false) {
  const image = el("img", {alt: description, loading: lazy ? "lazy" : null, decoding: "async", draggable: false, src: address(link)});
  image.addEventListener("error", () => {
    image.replaceWith(el("span", {class: "blank"}, "The picture did not load"));
    if (data.links.signed) askStatus();
  });
  return image;
}

function pictureOf(photograph, lazy) {
  if (photograph.picture) return picture(photograph.picture, eyeOf(photograph), lazy);
  return el("span", {class: "blank"}, photograph.decision ? "No picture was kept" : "File not read");
}

function opener(visit, place, attributes, ...children) {
  const target = {visit: visit.id, photo: place};
  const link = el("a", {...attributes, href: hashWith(target)}, ...children);
  link.addEventListener("click", event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    link.focus({preventScroll: true});
    go(target, true);
  });
  return link;
}

function shot(visit, photograph) {
  const place = visit.photographs.indexOf(photograph);
  const label = `${patientOf(visit)}, ${eyeOf(photograph)}: ${outcomeOf(photograph)}`;
  return el("div", {class: "shot", "data-tone": photograph.decision ?? "ungradable"},
    opener(visit, place, {class: "thumb", id: `open-${visit.id}-${place}`, "aria-label": label}, pictureOf(photograph, true)),
    el("div", {}, el("h4", {}, eyeOf(photograph)), judgement(photograph), bars(photograph, 3), el("p", {class: "soft file"}, photograph.file)));
}

function card(visit) {
  const sided = visit.patient !== null && visit.photographs.some(photograph => photograph.eye);
  const eyes = [...EYES].map(([eye, name]) => {
    const own = visit.photographs.filter(photograph => photograph.eye === eye);
    const missing = el("div", {class: "shot", "data-tone": "ungradable"}, el("span", {class: "thumb none"}),
      el("div", {}, el("h4", {}, name), el("p", {class: "outcome"}, "No photograph")));
    return (own.length > 0 || (eye && sided)) && el("div", {class: "eye", "data-eye": eye},
      own.length ? own.map(photograph => shot(visit, photograph)) : missing);
  });
  const before = visitsById.get(visit.previous);
  return el("article", {class: "card visit", "data-tone": visit.decision},
    el("div", {class: "who"},
      el("p", {class: "badges"}, badges(visit), el("span", {class: "soft"}, dotted(`No. ${number(visit.rank)}`, !visit.tonight && "from an earlier night"))),
      el("h3", {}, patientOf(visit)), el("p", {class: "soft"}, dotted(visit.site, visit.date)), conclusion(visit),
      before && el("p", {class: "soft"}, "Previous visit: ", dotted(before.date, DECISIONS[before.decision]))),
    el("div", {class: "eyes"}, eyes));
}
