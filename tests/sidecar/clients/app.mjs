// A LangGraph.js app that pauses, resumes, hands off and fails, with a traceable stream and feedback.
import { Annotation, Command, END, MemorySaver, START, StateGraph, interrupt } from "@langchain/langgraph";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { FakeListChatModel } from "@langchain/core/utils/testing";
import { Client } from "langsmith";
import { getCurrentRunTree, traceable } from "langsmith/traceable";

const State = Annotation.Root({ text: Annotation() });
const model = new FakeListChatModel({ responses: ["Shall I book it?"] });

const specialist = new StateGraph(State)
  .addNode("hand_off", () => new Command({ graph: Command.PARENT, goto: "finish" }))
  .addEdge(START, "hand_off")
  .compile();
const graph = new StateGraph(State)
  .addNode("draft", async ({ text }) => ({ text: (await model.invoke(text)).content }))
  .addNode("approve", ({ text }) => ({ text: interrupt({ question: text }) }))
  .addNode("specialist", specialist, { ends: ["finish"] })
  .addNode("finish", () => {
    throw new RangeError("no seats\n\nleft");
  })
  .addEdge(START, "draft")
  .addEdge("draft", "approve")
  .addEdge("approve", "specialist")
  .addEdge("finish", END)
  .compile({ checkpointer: new MemorySaver(), name: "booking" });

const config = { configurable: { thread_id: "live" } };
await graph.invoke({ text: "A trip to Paris" }, config);
await graph.invoke(new Command({ resume: "yes" }), config).catch(() => {});
await awaitAllCallbacks();

const client = new Client();
let runId;
const words = traceable(
  async function* () {
    runId = getCurrentRunTree().id;
    yield* ["one", "two"];
  },
  { name: "words", client, metadata: { thread_id: "live" } },
);
for await (const _ of words()) break;
await client.createFeedback(runId, "helpful", { score: 1, sessionId: crypto.randomUUID() });
await client.awaitPendingTraceBatches();
