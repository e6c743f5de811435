// The only way in which anything gets onto the page. A string always becomes a text node.

const PAGE = JSON.parse(document.getElementById("page").textContent);
const IS_SERVED = "source" in PAGE;

/** `h("a.chip.error", {href}, ...children)`. Children may be nested in arrays; false, null and "" are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name.startsWith("--")) element.style.setProperty(name, value);
      else if (value !== false && value != null) element.setAttribute(name, value);
    }
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** A `details` element whose body is built when it is first opened. `unfold()` opens it at once. */
function fold(selector, summary, body, open = false) {
  const element = h(`details${selector}`, h("summary", icon("chevron"), summary));
  element.unfold = () => {
    if (element.children.length === 1) element.append(h(".body", body()));
    element.open = true;
  };
  element.addEventListener("toggle", () => element.open && element.unfold());
  if (open) element.unfold();
  return element;
}

/** A button that gives way to what `rest` builds. */
function reveal(label, rest) {
  const onclick = () => button.replaceWith(fill(document.createDocumentFragment(), rest()));
  const button = h("button.more", { onclick }, label);
  return button;
}

/** The first `shown` items, and a button for ten times as many. */
function firstOf(items, shown, draw) {
  const hidden = items.length > shown + 1 ? items.length - shown : 0;
  const rest = () => firstOf(items.slice(shown), shown * 10, draw);
  return [items.slice(0, items.length - hidden).map(draw), hidden && reveal(`${hidden.toLocaleString()} more`, rest)];
}

function longText(text, shown = 1200) {
  if (text.length <= shown * 1.25) return text;
  const cut = shown + (text.codePointAt(shown - 1) > 0xffff);
  return [text.slice(0, cut), reveal(count(text.length - cut, "more character"), () => text.slice(cut))];
}

const ICONS = {
  logo: "M2.5 3.5h11M4.5 8h4.5M9 12.5h3.5",
  chevron: "M6 4l4 4-4 4",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  done: "M3 8.5l3.5 3.5L13 4.5",
  download: "M8 2.5v8M4.5 7.5L8 11l3.5-3.5M3 13.5h10",
  external: "M6 4h6v6M12 4l-8 8",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5l3 3",
  theme: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 2v12M8 5.5l2.5-2.5M8 9l4.5-4.5M8 12.5L13.8 6.7",
  error: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3.5M8 11v.01",
  problem: "M8 2.5l6 11H2zM8 7v2.5M8 11.6v.01",
  interrupted: "M5.5 3.5v9M10.5 3.5v9",
  feedback: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  time: "M8 2a6 6 0 100 12A6 6 0 008 2zM8 5v3l2 1.5",
  cost: "M8 1.5v13M11 4.5H6.5a1.75 1.75 0 000 3.5h3a1.75 1.75 0 010 3.5H4.5",
  repeat: "M13 8a5 5 0 11-1.8-3.8M12 1.8v3H9",
  store: "M3 4c0-2.4 10-2.4 10 0S3 6.4 3 4v8c0 2.4 10 2.4 10 0V4M3 8c0 2.4 10 2.4 10 0",
  graph: "M2 2h4.5v4.5H2zM9.5 9.5H14V14H9.5zM4.25 6.5v5.25H9.5",
  node: "M4 4h8v8H4z",
  chain: "M8 5a3 3 0 100 6 3 3 0 000-6zM2 8h3M11 8h3",
  llm: "M8 2l1.6 4.4L14 8l-4.4 1.6L8 14l-1.6-4.4L2 8l4.4-1.6z",
  tool: "M9 2L3.5 9H8l-1 5 5.5-7H8z",
  app: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
};
Object.assign(ICONS, { retriever: ICONS.search, embedding: ICONS.llm });

function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon ${name}-icon`);
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

function iconButton(name, label, onclick) {
  return h("button.tool", { title: label, "aria-label": label, onclick }, icon(name));
}

function copyButton(label, text) {
  const button = iconButton("copy", label, async (event) => {
    event.preventDefault();
    await navigator.clipboard.writeText(text());
    fill(button, icon("done"));
    setTimeout(() => fill(button, icon("copy")), 1200);
  });
  return navigator.clipboard && button;
}

function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

const CLOCK_FIELDS = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const CLOCK = new Intl.DateTimeFormat(undefined, CLOCK_FIELDS);
const CLOCK_WITH_YEAR = new Intl.DateTimeFormat(undefined, { ...CLOCK_FIELDS, year: "numeric" });
const FULL_CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

function moment(milliseconds) {
  const clock = new Date(milliseconds).getFullYear() === new Date().getFullYear() ? CLOCK : CLOCK_WITH_YEAR;
  return h("time", { title: FULL_CLOCK.format(milliseconds) }, clock.format(milliseconds));
}

const OUTCOMES = new Map(
  Object.entries({ error: "failed", interrupted: "paused", cancelled: "cancelled", incomplete: "incomplete" }),
);

function outcomeChip(outcome) {
  return OUTCOMES.has(outcome) && h(`span.chip.${outcome}`, OUTCOMES.get(outcome));
}

function feedbackChip({ key, verdict, comment }) {
  return h("span.chip.feedback", { title: comment }, icon("feedback"), h("span", key, " ", h("b", verdict)));
}

function notices(texts) {
  return firstOf(texts, 3, (text) => h("p.notice", icon("problem"), h("span", text)));
}

function topBar(trail, ...actions) {
  const brand = h(
    IS_SERVED ? "a.brand" : "span.brand",
    { href: IS_SERVED && "/" },
    icon("logo"),
    h("span", "otelbridge"),
  );
  const source = IS_SERVED && h("span.source", { title: PAGE.source }, PAGE.source.replace(/^the (.*?) \(.*/s, "$1"));
  return h(
    "header.top",
    brand,
    h("nav.trail", trail),
    source,
    actions,
    iconButton("theme", "Light or dark", switchTheme),
  );
}

function switchTheme() {
  const isDark = (document.documentElement.style.colorScheme || systemTheme()) === "dark";
  const theme = isDark ? "light" : "dark";
  document.documentElement.style.colorScheme = theme === systemTheme() ? "" : theme;
  if (IS_SERVED) localStorage.theme = document.documentElement.style.colorScheme;
}

function systemTheme() {
  return matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
}
