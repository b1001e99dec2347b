// The page's data, its words, and the state that the address bar keeps.
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
$("data").remove();

const DECISIONS = {refer: "Refer", review: "Review", ungradable: "Not readable", no_finding: "No finding"};
const EYES = new Map([["right", "Right eye"], ["left", "Left eye"], [null, "Eye not known"]]);
const GRADES = ["no", "mild", "moderate", "severe", "proliferative"];
const RETINOPATHY = "diabetic_retinopathy";

const number = value => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...texts) => texts.filter(Boolean).join(" · ");
const why = reason => data.reasons[reason] ?? reason;
const folded = text => (text ?? "").normalize("NFC").toLowerCase().trim();

function finding(label, grade) {
  const name = data.titles[label] ?? label.replaceAll("_", " ");
  return label === RETINOPATHY && grade ? `${name} (${GRADES[grade]})` : name;
}

function named(fields, values) {
  const object = {};
  fields.forEach((field, place) => object[field] = values[place]);
  return object;
}

function address(link) {
  const [base, path, signature] = link.split(" ");
  return data.links.bases[base][0] + path + data.links.bases[base][1] + signature;
}

function readVisit(values) {
  const visit = named(data.fields.visit, values), eyes = [...EYES.keys()];
  visit.photographs = visit.photographs.map(each => named(data.fields.photograph, each)).sort(
    (a, b) => eyes.indexOf(a.eye) - eyes.indexOf(b.eye) || (a.file < b.file ? -1 : 1));
  return visit;
}

const lists = {
  visits: data.listed.map(readVisit),
  retakes: data.retakes.rows.map(row => named(data.retakes.fields, row)),
  files: data.files.rows.map(row => named(data.files.fields, row)),
};
lists.visits.forEach((visit, place) => visit.rank = place + 1);
const visitsById = new Map([...lists.visits, ...data.earlier.map(readVisit)].map(visit => [visit.id, visit]));

// Text only ever enters the page as text nodes.
function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const hashWith = changes => "#" + new URLSearchParams(Object.entries({...state(), ...changes}).filter(([, value]) => value));

// `step` makes an entry that Back returns from.
function go(changes, step = false) {
  if (step) {
    rememberPlace();
    history.pushState({stepped: true}, "", hashWith(changes));
  } else {
    history.replaceState(history.state, "", hashWith(changes));
  }
  draw();
}

function rememberPlace() {
  history.replaceState({...history.state, focus: document.activeElement.id, top: scrollY}, "");
}
