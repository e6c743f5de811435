// One turn: what was said, what happened on the way, what was answered, and the waterfall.

const FAMILIES = new Map(
  Object.entries({
    llm: "model",
    embedding: "model",
    tool: "action",
    retriever: "action",
    store: "memory",
    app: "own",
  }),
);
const ROW_ICONS = ["graph", "node", ...FAMILIES.keys()];
const ROWS_IN_GROUP = 50; // the browser lays out only the groups that are in view
const STORE_VERBS = { read: "Read", write: "Wrote", delete: "Deleted" };

const familyOf = (row) => FAMILIES.get(row.type) ?? "structure";
const iconOf = (row) => (ROW_ICONS.includes(row.type) ? row.type : "chain");
const linkTo = (span) => ({ href: `#${encodeURIComponent(span)}` });

function turnView(turn) {
  const heading = h(
    "header",
    h("a.number", { href: `#turn-${turn.number}` }, `Turn ${turn.number}`),
    h("span.kind", turn.kind, " · ", moment(turn.start)),
    turn.resumed && h("span.chip", "resumed"),
    outcomeChip(turn.outcome),
    h(
      "span.figures",
      h("span", turn.duration),
      turn.tokens && h("span", { title: "Tokens in and out" }, turn.tokens),
      turn.cost && h("span", turn.cost),
    ),
  );
  const steps = [h("span.size", count(turn.rows.length, "step")), h("span.calls", turn.calls.join(", "))];
  turn.waterfall = fold(".waterfall", steps, () => waterfallView(turn));
  return h(
    "article.turn",
    { "data-turn": turn.number },
    heading,
    speechView("User", turn.said, turn),
    h(
      ".events",
      firstOf(turn.rows.filter(isNotable), 6, (row) => [row.store && storeEvent(row), failureEvent(row)]),
    ),
    speechView("Agent", turn.answered, turn),
    h(
      ".events",
      turn.interrupts.map(pauseEvent),
      firstOf(turn.problems, 3, problemEvent),
      turn.rows.map(feedbackEvents),
    ),
    turn.waterfall,
  );
}

function speechView(speaker, speech, turn) {
  if (!speech) return null;
  const rest = speech.more && h("a.more", linkTo(turn.rows[0].span), "The run has the rest");
  const words = speech.hidden
    ? h("p.absent", "Not captured")
    : h("p.text", { dir: "auto" }, longText(speech.text), rest);
  return h(`.speech.${speaker.toLowerCase()}`, h("span.speaker", speaker), words);
}

function eventView(kind, symbol, ...words) {
  return h(`.event.${kind}`, icon(symbol), h("p", words));
}

function storeEvent({ span, store: { operation, place, value, empty, flow } }) {
  const turns = firstOf(flow, 6, ([number, other]) => h("a.chip.memory", linkTo(other), `turn ${number}`));
  return eventView(
    "memory",
    "store",
    h("a", linkTo(span), h("b", STORE_VERBS[operation]), " ", place || "the Store"),
    value ? h("code", value) : empty && h("span.absent", "nothing found"),
    flow.length && h("span.flow", operation === "read" ? "written in" : "read in", turns),
  );
}

/** Store calls and failures. An error passes up through every run above it, so only the deepest counts. */
function isNotable(row, at, rows) {
  if (row.store) return true;
  if (row.outcome !== "error") return false;
  while (rows[++at]?.depth > row.depth) if (rows[at].outcome === "error" && rows[at].error === row.error) return false;
  return true;
}

function failureEvent({ span, name, outcome, error }) {
  if (outcome !== "error") return null;
  return eventView("error", "error", h("a", linkTo(span), h("b", name), " failed"), h("code", error));
}

function pauseEvent(question) {
  return eventView("interrupted", "interrupted", h("b", "Waiting for"), h("code", question));
}

function problemEvent({ finding, span }) {
  return eventView("interrupted", "problem", h("a", linkTo(span), finding.message));
}

function feedbackEvents(row) {
  return (row.feedback ?? []).map(({ key, verdict, comment }) => {
    const link = h("a", linkTo(row.span), h("b", key, " ", verdict), row.depth && ` on ${row.name}`);
    return eventView("judged", "feedback", link, comment && h("span.text", longText(comment, 300)));
  });
}

function waterfallView(turn) {
  const whole = IS_SERVED && PAGE.noun !== "Trace" && h("a", { href: `/traces/${turn.trace}` }, "Trace");
  const groups = [];
  for (let at = 0; at < turn.rows.length; at += ROWS_IN_GROUP) {
    const rows = turn.rows.slice(at, at + ROWS_IN_GROUP);
    groups.push(h(".rows", { "--count": rows.length }, rows.map(rowView)));
  }
  return [groups, h("footer", whole, h("code", turn.trace), externalLinks(turn))];
}

function rowView(row) {
  const marks = [row.attempt && h("span.chip", `attempt ${row.attempt}`), outcomeChip(row.outcome)];
  row.element = h(
    `a.row.${familyOf(row)}`,
    { ...linkTo(row.span), "data-outcome": row.outcome, "--depth": row.depth, "--from": row.from, "--to": row.to },
    h(
      "span.label",
      icon(iconOf(row)),
      h("span.name", { title: row.name }, row.model ?? row.name),
      marks,
      (row.feedback ?? []).map(feedbackChip),
    ),
    h("span.track", h("span.bar")),
    h("span.time", row.duration),
  );
  return row.element;
}

function externalLinks({ links }) {
  const link = ([name, href]) => h("a.external", { href, target: "_blank", rel: "noreferrer" }, name, icon("external"));
  return Object.entries(links).map(link);
}
