// The list of threads.

const VIEWS = { "": "All", errors: "Errors", pauses: "Pauses", feedback: "Feedback", threadless: "No thread" };

function listingPage(page) {
  const { search, view, rows, limit } = page;
  const address = (changes) => {
    const query = Object.entries({ q: search, view, ...changes }).filter(([, value]) => value);
    return query.length ? `/?${new URLSearchParams(query)}` : "/";
  };
  const tab = ([name, label]) =>
    h("a", { href: address({ view: name }), "aria-current": name === view && "page" }, label);
  const placeholder = "Search by id, assistant, tool or what was said";
  const form = h(
    "form.filter",
    { action: "/", role: "search" },
    h(
      "label.search",
      icon("search"),
      h("input", { type: "search", name: "q", value: search, placeholder, "aria-label": placeholder }),
    ),
    view && h("input", { type: "hidden", name: "view", value: view }),
    h("nav.switch", Object.entries(VIEWS).map(tab)),
  );
  const further = h(
    "p.further",
    `Looked at the latest ${count(limit, view === "threadless" ? "turn" : "thread")}. `,
    h("a", { href: address({ limit: limit * 4 }) }, "Look further back"),
  );
  const found = rows.length ? threadTable(rows, view) : emptyListing(page);
  document.body.append(
    topBar(h("span", "Threads")),
    h("main.listing", h("h1", "Threads"), form, notices(page.notices), found, page.more && further),
  );
}

function threadTable(rows, view) {
  const name = view === "threadless" ? "Trace" : "Thread";
  const headings = [h("th", name), h("th.wide", "Assistant"), h("th.figure", "Turns")];
  headings.push(h("th.figure.wide", "Tokens"), h("th.figure.wide", "Cost"), h("th.figure", "Last active"));
  return h(".sheet", h("table", h("thead", h("tr", headings)), h("tbody", rows.map(threadRow))));
}

function threadRow(row) {
  const marks = [
    row.errors && h("span.chip.error", count(row.errors, "error")),
    row.pauses && h("span.chip.interrupted", count(row.pauses, "pause")),
    row.feedback.map(feedbackChip),
  ];
  return h(
    "tr",
    h("td.subject", h("p.chips", h("a", { href: row.path }, row.id), marks), h("p.excerpt", row.excerpt)),
    h("td.wide.assistant", row.assistant),
    h("td.figure", row.turns.toLocaleString()),
    h("td.figure.wide", row.tokens),
    h("td.figure.wide", row.cost),
    h("td.figure", moment(row.end)),
  );
}

function emptyListing({ search, view, source, window }) {
  const threadless = h("a", { href: "/?view=threadless" }, VIEWS.threadless);
  const advice = [
    "Run ",
    h("code", "otelbridge demo"),
    " for an example. Runs with no thread id are under ",
    threadless,
    ".",
  ];
  return h(
    ".empty",
    h("h2", search || view ? "Nothing matches" : "No threads yet"),
    h("p", `Searched ${source}, ${window}.`),
    !search && !view && h("p", advice),
  );
}
