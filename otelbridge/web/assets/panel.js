// The panel with one span's details. A saved page holds them all; a served one fetches them, a trace at a time.

const loadedDetails = new Map();

async function detailsOf(span, trace) {
  const source = IS_SERVED ? trace : "saved";
  if (!loadedDetails.has(source)) {
    const loading = IS_SERVED ? fetchDetails(trace) : savedDetails();
    loadedDetails.set(
      source,
      loading.then(({ pool, spans }) => ({ unpack: unpacker(pool), spans })),
    );
    loading.catch(() => loadedDetails.delete(source)); // so that the next click tries again
  }
  const { unpack, spans } = await loadedDetails.get(source);
  if (!(span in spans)) throw new Error("This span is no longer in the backend.");
  return unpack(spans[span]);
}

async function savedDetails() {
  return JSON.parse(document.getElementById("details").textContent);
}

async function fetchDetails(trace) {
  const response = await fetch(`/details/${encodeURIComponent(trace)}`).catch(() => {
    throw new Error("The server does not answer. Is `otelbridge ui` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function panelView(row, turn, close) {
  const body = h(".content", { "aria-busy": "true" });
  detailsOf(row.span, turn.trace)
    .then((details) => fill(body, detailsView(row, turn, details)))
    .catch((error) => fill(body, notices([error.message])))
    .finally(() => body.removeAttribute("aria-busy"));
  const heading = h(
    "header",
    h(`span.badge.${familyOf(row)}`, icon(iconOf(row))),
    h(
      ".title",
      h("h2", row.name),
      h("p", h("a", { href: `#turn-${turn.number}` }, `Turn ${turn.number}`), ` · ${row.type}`),
    ),
    outcomeChip(row.outcome),
    copyButton("Copy the link to this", () => location.href),
    iconButton("close", "Close", close),
  );
  return [heading, body];
}

function detailsView(row, turn, { id, facts, error, sections }) {
  const all = Object.entries({ model: row.model, duration: row.duration, attempt: row.attempt, ...facts });
  return [
    h(
      "dl.facts",
      all.map(([name, fact]) => fact && h("", h("dt", name), h("dd", String(fact)))),
    ),
    (row.feedback ?? []).map((each) => h(".note.judged", feedbackChip(each), h("span.text", each.comment))),
    error && errorView(error),
    Object.entries(sections).map(sectionView),
    h(
      "footer",
      h("code", id),
      copyButton("Copy the id", () => id),
      externalLinks(turn),
    ),
  ];
}

function errorView({ type, message, stack }) {
  const trace = stack && fold(".stack", "Stack trace", () => h("pre", stack));
  return h(".failure", h("b", type), h("p.text", longText(message)), trace);
}

const STATES = { cut: "cut: part of it was not kept", "not captured": "not captured" };

function sectionView([title, { value, state, folded }]) {
  const isAbsent = value === null || state === "not captured";
  const summary = [
    h("h3", title),
    state !== "whole" && h("span.chip.interrupted", STATES[state]),
    !isAbsent && copyButton(`Copy as JSON: ${title}`, () => asJson(value, 2)),
  ];
  return fold(".section", summary, () => !isAbsent && valueView(value), !folded);
}
