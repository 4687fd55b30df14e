// The episode browser, and the choice of class for the view maps.
// Names are the user's, so they only ever become text nodes: nothing here parses markup.

const byId = (id) => document.getElementById(id);
const sample = JSON.parse(byId("sample").textContent);
const { subject } = JSON.parse(byId("figures").textContent);

const OUTCOMES = {
  all: () => true,
  failures: (episode) => !episode.right,
  missed: (episode) => !episode.right && episode.anyRight,
  successes: (episode) => episode.right,
  rescued: (episode) => episode.right && !episode.firstRight && !episode.unknown,
  unknown: (episode) => episode.unknown,
};
const REASONS = { missing: "Expected, not seen", unexpected: "Seen, not expected", matching: "Expected and seen" };

let listed = []; // the episodes that pass the filters
let episode, step;

function html(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const name = (text) => html("bdi", {}, text);
const mark = (right) => html("span", { className: right ? "yes" : "no" }, right ? "✓" : "✗");

function markCurrent(buttons, at) {
  const hadFocus = buttons.contains(document.activeElement);
  [...buttons.children].forEach((button, place) => {
    button.ariaCurrent = place === at;
    button.tabIndex = place === at ? 0 : -1;
  });
  if (hadFocus) buttons.children[at].focus({ preventScroll: true });
}

function filter() {
  const { selectedIndex, value } = byId("episode-class");
  listed = sample.filter(OUTCOMES[byId("outcome").value]).filter((one) => !selectedIndex || one.class === value);
  byId("browser").hidden = !listed.length;
  byId("no-episode").hidden = listed.length > 0;
  byId("episode-list").replaceChildren(
    ...listed.map((one) =>
      html("button", { onclick: () => showEpisode(one) }, mark(one.right), " ", name(one.class),
        one.answer !== one.class && html("span", { className: "faint" }, " → ", name(one.answer))),
    ),
  );
  if (listed.length) showEpisode(listed.includes(episode) ? episode : listed[0]);
}

function showEpisode(chosen) {
  episode = chosen;
  const list = byId("episode-list"), at = listed.indexOf(episode);
  markCurrent(list, at);
  list.scrollTop = list.children[at].offsetTop - list.clientHeight / 2;
  byId("episode-title").replaceChildren(mark(episode.right), " ", name(episode.truth), " called ", name(episode.answer));
  byId("episode-key").textContent = [`${at + 1} of ${listed.length}`, episode.key, episode.run].filter(Boolean).join(" · ");
  byId("strip").replaceChildren(...episode.steps.map(thumbnail));
  showStep(episode.steps.length - 1);
}

function thumbnail(view, at) {
  const [best] = view.alone;
  return html("button", { onclick: () => showStep(at), title: `View ${at + 1}` },
    view.picture && picture(view),
    html("span", { className: "weight" }),
    html("span", { className: "guess" }, best?.true && mark(true), " ", name(best?.name ?? "out of sight")));
}

function picture(view) {
  const frame = html("span", { className: "frame" }, html("img", { src: view.picture, alt: `A view of ${episode.class}` }));
  if (view.box) {
    const [left, top, right, bottom] = view.box;
    const inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    frame.append(html("span", { className: "box", style: `inset: ${inset}` }));
  }
  return frame;
}

function showStep(chosen) {
  step = Math.max(0, Math.min(chosen, episode.steps.length - 1));
  const view = episode.steps[step];
  byId("view-title").textContent = `View ${step + 1} of ${episode.steps.length}`;
  byId("view").replaceChildren(view.picture ? picture(view) : html("p", { className: "faint" }, "No picture"));
  byId("path-title").textContent = view.move ? `Path, next: ${view.move}` : "Path";
  byId("fused-title").textContent = `${subject}, from ${step + 1} view${step ? "s" : ""}`;
  showClasses(byId("fused"), view.fused);
  showClasses(byId("alone"), view.alone);
  showVerdict(view.verdict);
  showMap(episode.map);
  markCurrent(byId("strip"), step);
  [...byId("strip").children].forEach((button, at) => {
    const weight = button.querySelector(".weight");
    button.classList.toggle("unseen", at > step);
    weight.textContent = at > step ? "not yet" : `α ${view.weights[at].toFixed(2)}`;
    weight.style.setProperty("--share", view.weights[at] ?? 0);
  });
}

function shareRow(label, share, className = "") {
  return html("li", { className, style: `--share: ${share}` }, html("span", {}, ...label), html("span", {}, percent(share)));
}

function showClasses(list, classes) {
  const rows = classes.map((one) =>
    shareRow([`${one.rank}. `, name(one.name), one.true && " (true)"], one.share, one.true ? "true" : ""));
  list.replaceChildren(...(rows.length ? rows : [html("li", {}, "The target is out of sight")]));
}

function showVerdict(verdict) {
  byId("verdict").hidden = !verdict;
  if (!verdict) return;
  const { known, right, nearest, score, threshold, reasons } = verdict;
  const said = known ? [html("b", {}, name(nearest))] : [html("b", {}, "Unknown"), ", and nearest to ", name(nearest)];
  const lists = Object.entries(REASONS).map(([kind, title]) =>
    html("figure", {}, html("figcaption", {}, title),
      html("ul", { className: "shares" }, ...reasons[kind].map(([attribute, share]) => shareRow([name(attribute)], share))),
      !reasons[kind].length && html("p", { className: "faint" }, "None")));
  byId("verdict").replaceChildren(
    html("p", {}, mark(right), " Verdict: ", ...said,
      `. The score ${score} ${known ? "reaches" : "is below"} the threshold ${threshold}.`),
    html("div", { className: "panels" }, ...lists));
}

function showMap(map) {
  byId("path").hidden = !map;
  if (!map) return;
  const { corner, side } = map, square = { x: corner, y: corner, width: side, height: side };
  const arrows = map.arrows.slice(0, step + 1).flatMap((parts, at) => parts.flatMap((ends) => arrow(ends, side, at === step)));
  byId("map").setAttribute("viewBox", Object.values(square).join(" "));
  byId("map").replaceChildren(
    svg("image", { ...square, href: map.picture, class: map.cells ? "cells" : "" }),
    ...(map.cells ? gridMarks(map) : homeMarks(map)), ...arrows);
  byId("map-note").textContent = map.cells
    ? `Each cell is a view. Yellow: plain CLIP is sure of ${episode.unknown ? "some" : "the true"} class. Purple: it is not. Gray: not encoded.`
    : "The home from above, with the target outlined.";
}

// Each mark has a dark edge, so that it shows on any colour.
const edged = (tag, attributes, kind) => ["edge", kind].map((part) => svg(tag, { ...attributes, class: part }));

function arrow([x, y, across, down], side, isNext) {
  const angle = Math.atan2(down, across), barb = Math.min(side / 30, Math.hypot(across, down) / 2);
  const [one, other] = [angle - 0.45, angle + 0.45].map((way) => `${-barb * Math.cos(way)} ${-barb * Math.sin(way)}`);
  const tip = `M${x + across} ${y + down}`;
  return edged("path", { d: `M${x} ${y}l${across} ${down}${tip}l${one}${tip}l${other}` }, isNext ? "next" : "past");
}

function gridMarks({ cells }) {
  return cells.slice(0, step + 1).flatMap(([x, y], at) =>
    edged("rect", { x: x - 0.5, y: y - 0.5, width: 1, height: 1 }, at === step ? "here" : "past"));
}

function homeMarks({ side, footprint: [width, height], viewpoints, points, yaws }) {
  const ring = ([cx, cy]) => edged("circle", { cx, cy, r: side / 70 }, "past");
  const rays = [-0.5, 0.5].map((turn) => [Math.sin, Math.cos].map((part) => (-side / 8) * part(yaws[step] + turn)));
  const facing = rays.map(([across, down]) => `${points[step][0] + across} ${points[step][1] + down}`);
  return [
    ...edged("rect", { x: -width / 2, y: -height / 2, width, height }, "target"),
    ...(viewpoints.length ? viewpoints : points.slice(0, step + 1)).flatMap(ring),
    ...edged("polygon", { points: [points[step].join(" "), ...facing].join(" ") }, "here"),
  ];
}

const nextEpisode = (by) => showEpisode(listed.at((listed.indexOf(episode) + by) % listed.length));

function toggleFailures() {
  byId("outcome").value = byId("outcome").value === "failures" ? "all" : "failures";
  filter();
}

// The keys work while the browser is on screen, and leave menus and wide tables their own.
function onKey(event) {
  const { top, bottom } = byId("episodes").getBoundingClientRect();
  const taken = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, .scroll");
  if (taken || bottom < 0 || top > innerHeight) return;
  const inList = byId("episode-list").contains(event.target);
  const moves = {
    arrowleft: () => showStep(step - 1),
    arrowright: () => showStep(step + 1),
    j: () => nextEpisode(1),
    k: () => nextEpisode(-1),
    ...(inList && { arrowdown: () => nextEpisode(1), arrowup: () => nextEpisode(-1) }),
  };
  const act = { ...(listed.length && moves), f: toggleFailures }[event.key.toLowerCase()];
  if (!act) return;
  event.preventDefault();
  act();
}

function showMistake({ class: truth, answer }) {
  episode = sample.find((one) => one.class === truth && one.answer === answer);
  byId("outcome").value = "failures";
  byId("episode-class").value = truth;
  filter();
}

function showViewMaps({ target }) {
  document.querySelectorAll(".view-maps").forEach((maps, at) => (maps.hidden = at !== target.selectedIndex));
}

byId("view-class")?.addEventListener("change", showViewMaps);
if (sample.length) {
  byId("outcome").onchange = byId("episode-class").onchange = filter;
  for (const link of document.querySelectorAll("a[data-answer]")) link.onclick = () => showMistake(link.dataset);
  document.addEventListener("keydown", onKey);
  filter();
}
