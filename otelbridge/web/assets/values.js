// Recorded values: unpacked from the pool that pool.py describes, and drawn as messages or as a tree.

function unpacker(pool) {
  const unpacked = new Map();
  const parts = ([, ...numbers]) =>
    numbers.flatMap((at) => (Array.isArray(pool[at]) && pool[at][0] === "slice" ? parts(pool[at]) : [unpack(at)]));
  const builders = {
    list: (items) => items,
    text: (lines) => lines.join("\n"),
    integer: ([digits]) => BigInt(digits),
    object(items) {
      const object = Object.create(null); // so that `__proto__` is a key like any other
      for (let at = 0; at < items.length; at += 2) object[items[at]] = items[at + 1];
      return object;
    },
  };
  function unpack(number) {
    const entry = pool[number];
    if (!Array.isArray(entry)) return entry;
    if (!unpacked.has(number)) unpacked.set(number, builders[entry[0]](parts(entry)));
    return unpacked.get(number);
  }
  return unpack;
}

function asJson(value, indent) {
  const exact = (_, each) => (typeof each === "bigint" ? (JSON.rawJSON ?? String)(String(each)) : each);
  return JSON.stringify(value, exact, indent);
}

const SPEAKERS = ["system", "user", "human", "assistant", "ai"];

const isContainer = (value) => typeof value === "object" && value !== null;
const isScalar = (value) => !isContainer(value) || !Object.keys(value).length;

/** A GenAI message as it is, and `{role, content}` or `[role, text]` turned into one. */
function asMessage(value) {
  const isPair =
    Array.isArray(value) && value.length === 2 && SPEAKERS.includes(value[0]) && !SPEAKERS.includes(value[1]);
  if (isPair && typeof value[1] === "string") value = { role: value[0], content: value[1] };
  if (typeof value?.role !== "string") return null;
  if (Array.isArray(value.parts)) return value;
  const { content, ...rest } = value;
  return typeof content === "string" && !("parts" in rest) ? { ...rest, parts: [{ type: "text", content }] } : null;
}

function valueView(value, depth = 0) {
  if (typeof value === "string") return value ? h("span.text", longText(value)) : h("span.literal", '""');
  if (isScalar(value)) return h("span.literal", asJson(value));
  if (asMessage(value)) return messageView(asMessage(value));
  if (Array.isArray(value) && value.some(asMessage)) return h(".messages", historyView(value));
  if (Array.isArray(value) && value.length === 1 && !depth) return valueView(value[0]);
  return h(
    ".tree",
    firstOf(Object.entries(value), 40, ([key, item]) => entryView(key, item, depth)),
  );
}

function entryView(key, item, depth) {
  const name = h("span.key", key);
  if (isScalar(item)) return h(".entry", name, valueView(item));
  const size = Array.isArray(item) ? count(item.length, "item") : count(Object.keys(item).length, "key");
  return fold(".branch", [name, h("span.size", size)], () => valueView(item, depth + 1), depth < 3);
}

/** The instructions and the latest messages explain most, so a long history is folded between them. */
function historyView(messages, latest = 4, first = messages[0]?.role === "system" ? 1 : 0) {
  const draw = (some) => some.map((message) => valueView(message, 1));
  const earlier = messages.slice(first, -latest);
  if (earlier.length < 2) return draw(messages);
  const button = reveal(count(earlier.length, "earlier message"), () => historyView(earlier, latest * 10, 0));
  return [draw(messages.slice(0, first)), button, draw(messages.slice(-latest))];
}

function messageView({ role, parts, name, finish_reason: ending, ...rest }) {
  const notes = [name, ["stop", "tool_call"].includes(ending) ? null : ending].filter(Boolean);
  return h(
    ".message",
    { "data-role": role },
    h(
      ".role",
      role,
      notes.map((note) => h("span", typeof note === "string" ? note : asJson(note))),
    ),
    parts.map(partView),
    !isScalar(rest) && valueView(rest, 3),
  );
}

function partView(part) {
  switch (part?.type) {
    case "text":
      return h(".part", valueView(part.content ?? ""));
    case "reasoning":
      return h(".part.reasoning", valueView(part.content ?? ""));
    case "tool_call":
      return h(".part.call", h("b", icon("tool"), asText(part.name)), valueView(part.arguments ?? null, 1));
    case "tool_call_response":
      return h(".part.response", valueView(part.response ?? null, 1));
    case "blob":
      return h(".part", imageView(part) ?? valueView(part, 1));
    default: // a `uri` part among them: its address is shown, and never fetched
      return h(".part", valueView(part, 1));
  }
}

function imageView({ mime_type: type, content }) {
  const isWhole = typeof content === "string" && /^[\w+/=]+$/.test(content);
  if (!isWhole || !["image/png", "image/jpeg", "image/gif", "image/webp"].includes(type)) return null;
  return h("img", { src: `data:${type};base64,${content}`, alt: "An image in the message" });
}

function asText(value) {
  return typeof value === "string" ? value : asJson(value);
}
