// The page of a thread or a trace. What is open is in the address, after the `#`.

const FINDING_ICONS = { store_flow: "store", time: "time", cost: "cost", retry: "repeat", repeated_call: "repeat" };
const LABEL_STEPS = [1, 5, 10, 25, 50, 100, 250, 1000];
const MEASURES = { tokens: "Tokens", cost: "Cost", duration: "Time" };

function conversationPage(page) {
  const places = placesOf(page);
  const turns = h(
    ".turns",
    page.turns.map((turn) => (turn.element = turnView(turn))),
  );
  const filter = turnFilter(page.turns);
  const panel = h("aside.panel", { hidden: true, "aria-label": "Details" });
  const main = h("main", notices(page.notices), page.turns.length > 1 && filter.element, turns);
  if (!page.turns.length) fill(turns, h("p.empty", "This trace has spans of the application, and no runs."));

  const download = { href: `/threads?id=${encodeURIComponent(page.id)}&download`, title: "Save as one HTML file" };
  document.body.append(
    topBar(
      [IS_SERVED && h("a", { href: "/" }, "Threads"), h("span", page.id)],
      IS_SERVED && page.noun === "Thread" && h("a.button", download, icon("download"), h("span", "Save")),
    ),
    h(".conversation", overview(page, places), main, panel),
  );
  followAddress(page, places, panel, filter.clear);
}

/** Where each span is. Also gives each turn the problems that point at it. */
function placesOf({ turns, findings }) {
  const places = new Map(turns.flatMap((turn) => turn.rows.map((row) => [row.span, { turn, row }])));
  for (const turn of turns) turn.problems = [];
  for (const finding of findings.filter((each) => each.problem)) {
    const lastInEachTurn = new Map(finding.spans.map((span) => [places.get(span).turn, span]));
    for (const [turn, span] of lastInEachTurn) turn.problems.push({ finding, span });
  }
  return places;
}

function overview(page, places) {
  const { turns, findings } = page;
  const figure = (name, value) => value && h("", h("dt", name), h("dd", value));
  const tally = (kind, noun, test) => {
    const number = turns.filter(test).length;
    return number && h(`span.chip.${kind}`, count(number, noun));
  };
  return h(
    "aside.overview",
    h(
      "section",
      h("p.eyebrow", page.noun),
      h("h1", page.id),
      h(
        "p.chips",
        page.assistants.map((id) => h("span.chip", { title: "Assistant" }, icon("graph"), h("span", id))),
        tally("error", "error", hasError),
        tally("interrupted", "pause", (turn) => turn.outcome === "interrupted"),
      ),
      h(
        "dl.facts",
        figure("turns", turns.length.toLocaleString()),
        figure("time", page.duration),
        figure("tokens", page.tokens),
        figure("cost", page.cost),
      ),
      turns.length > 1 && chartView(turns),
    ),
    findings.length &&
      h(
        "section.findings",
        h("h2.eyebrow", "Findings"),
        firstOf(findings, 12, (each) => findingView(each, places)),
      ),
  );
}

function hasError(turn) {
  return turn.rows.some((row) => row.outcome === "error" && row.type !== "app" && row.type !== "store");
}

function chartView(turns) {
  const bars = h(".bars", { "--count": turns.length });
  const labelled = LABEL_STEPS.find((step) => turns.length / step <= (step > 1 ? 8 : 15));
  const offered = Object.keys(MEASURES).filter(
    (name) => name === "duration" || turns.some((turn) => turn.measures[name]),
  );
  const buttons = offered.map((name) => h("button", { onclick: () => draw(name) }, MEASURES[name]));
  function draw(name) {
    const most = turns.reduce((most, turn) => Math.max(most, turn.measures[name]), 0) || 1;
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", offered[at] === name));
    const bar = (turn) =>
      h("a", {
        href: `#turn-${turn.number}`,
        tabindex: -1,
        title: `Turn ${turn.number}: ${turn[name] || "none"}`,
        "data-label": turn.number % labelled === 0 && turn.number,
        "data-outcome": hasError(turn) ? "error" : turn.outcome,
        "--share": turn.measures[name] / most,
      });
    fill(bars, turns.map(bar));
  }
  draw(offered[0]);
  return h(".chart", h("header", h("h2.eyebrow", "Per turn"), h(".switch", buttons)), bars);
}

function findingView({ kind, problem, message, spans }, places) {
  const isInOneTurn = spans.every((span) => places.get(span).turn === places.get(spans[0]).turn);
  const link = (span) => {
    const { turn, row } = places.get(span);
    let label = `turn ${turn.number}`;
    if (kind === "time" || kind === "cost") label = row.model ?? row.name;
    else if (kind === "retry") label += `, attempt ${row.attempt ?? 1}`;
    else if (isInOneTurn && kind.startsWith("repeated")) label += `, call ${spans.indexOf(span) + 1}`;
    else if (kind === "growing_prompt") label += span === spans[0] ? ", first call" : ", last call";
    return h("a.chip", { ...linkTo(span), title: `${row.name} in turn ${turn.number}` }, h("span", label));
  };
  return h(
    `.finding.${problem ? "interrupted" : kind === "store_flow" ? "memory" : "plain"}`,
    icon(problem ? "problem" : (FINDING_ICONS[kind] ?? "problem")),
    h("", h("p", message), h("p.chips", firstOf(spans, 6, link))),
  );
}

function turnFilter(turns) {
  const input = h("input", {
    type: "search",
    placeholder: "Find in this thread",
    "aria-label": "Find",
    oninput: apply,
  });
  const troubled = h("input", { type: "checkbox", onchange: apply });
  const status = h("span.status", { role: "status" });
  const hasTrouble = (turn) => turn.outcome !== "success" || hasError(turn) || turn.problems.length > 0;
  function apply() {
    const wanted = input.value.trim().toLowerCase();
    for (const turn of turns) {
      turn.words ??= wordsOf(turn);
      turn.element.hidden = !turn.words.includes(wanted) || (troubled.checked && !hasTrouble(turn));
    }
    const shown = turns.filter((turn) => !turn.element.hidden).length;
    status.textContent = wanted || troubled.checked ? `${shown} of ${turns.length}` : "";
  }
  function clear() {
    [input.value, troubled.checked] = ["", false];
    apply();
  }
  const element = h(
    ".filter",
    h("label.search", icon("search"), input, status),
    h("label.check", troubled, "Problems"),
  );
  return { element, clear };
}

function wordsOf({ said, answered, interrupts, rows }) {
  const feedback = rows.flatMap((row) => row.feedback ?? []).map(Object.values);
  const steps = rows.map((row) => [row.name, row.model, row.error, row.store?.place, row.store?.value]);
  return [said?.text, answered?.text, interrupts, steps, feedback].flat(2).join("\n").toLowerCase();
}

function followAddress(page, places, panel, showAllTurns) {
  let current = {};
  const close = () => current.row && location.assign(`#turn-${current.turn.number}`);

  function show() {
    const name = decodedFragment();
    const previous = current;
    const { turn, row } = (current = places.get(name) ?? { turn: page.turns[/^turn-(\d+)$/.exec(name)?.[1] - 1] });
    for (const each of [previous.turn, previous.row]) each?.element.removeAttribute("aria-current");
    document.querySelector(".notice.lost")?.remove();
    if (name && !turn) {
      const text =
        "The link points at something that is not on this page. It may be outside the time that was searched.";
      document.querySelector("main").prepend(h("p.notice.lost", icon("problem"), text));
    }
    panel.hidden = !row;
    if (!turn) return;
    if (turn.element.hidden) showAllTurns();
    if (row) {
      turn.waterfall.unfold();
      fill(panel, panelView(row, turn, close));
    }
    for (const each of [turn, row]) each?.element.setAttribute("aria-current", "true");
    if (turn !== previous.turn && !(row && isInView(row.element))) turn.element.scrollIntoView({ block: "start" });
    (row ?? turn).element.scrollIntoView({ block: "nearest" });
  }

  /** Moves among the rows of a waterfall while one is open, and else among the turns. */
  function step(by) {
    const { turn, row } = current;
    const next = row ? turn.rows[turn.rows.indexOf(row) + by] : page.turns[(turn?.number ?? 0) - 1 + by];
    if (next) location.replace(row ? linkTo(next.span).href : `#turn-${next.number}`);
  }

  addEventListener("hashchange", show);
  addEventListener("click", (event) => event.target.closest("a")?.href === location.href && show());
  onKeys({ Escape: close, j: () => step(1), k: () => step(-1) });
  if (page.turns.length === 1) page.turns[0].waterfall.unfold();
  show();
}

function decodedFragment() {
  return new URLSearchParams(`name=${location.hash.slice(1)}`).get("name"); // unlike decodeURIComponent, never throws
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
}
