// Draws whichever page the data is for.

function problemPage({ title, message }) {
  const back = h("p", h("a", { href: "/" }, "All threads"));
  document.body.append(topBar(null), h("main.listing", h(".empty", h("h1", title), h("p.text", message), back)));
}

function onKeys(actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input[type=search]");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

if (IS_SERVED) document.documentElement.style.colorScheme = localStorage.theme ?? "";
onKeys({ "/": () => document.querySelector("input[type=search]")?.focus() });
({ conversation: conversationPage, listing: listingPage, problem: problemPage })[PAGE.page](PAGE);
