// The JSON that the server sends, as far as the UI reads it. Times are microseconds since the Unix epoch.

type Status = "running" | "waiting" | "sleeping" | "completed" | "failed" | "cancelled";

interface Usage {
  llm_calls: number;
  tool_calls: number;
  input_tokens: number;
  cached_tokens: number;
  output_tokens: number;
  total_tokens: number;
  cost_usd: number | null;
}

interface Pending {
  kind: "approval" | "result";
  call: string;
  path: string[];
  tool: string;
  arguments: unknown;
  reason: string;
  preview?: string;
}

interface SessionSummary {
  session: string;
  agent: string;
  status: Status;
  title: string;
  updated: number;
  usage: Usage;
  pending: Pending[];
}

interface SessionPage {
  sessions: SessionSummary[];
  next: string | null;
}

interface Agents {
  default: string;
  agents: { name: string; description: string; model: string | null }[];
}

interface AgentStatus {
  tools: { name: string; description: string }[];
  skills: { registered: string[]; active: string[] };
}

type FileNode = { name: string; path: string; children?: FileNode[] };
type MarkdownNode =
  string | { tag: keyof HTMLElementTagNameMap; href?: string; start?: number; children: MarkdownNode[] };

interface Content {
  text: string;
  media?: unknown[];
}

type Part = { type: "text" | "reasoning"; text: string } | { type: "call"; name: string; arguments: string };
type Message = { user: Content } | { assistant: Part[] } | { tool: { name: string; content: Content } };
type Outcome = "cancelled" | { completed: unknown } | { failed: { kind: string; message: string } };

interface CallResult {
  outcome: string;
  text: string;
  passages?: { source: string; text: string }[];
  details?: { path?: string; diff?: string };
}

interface RunRequest {
  run: string;
  agent: string;
  input: Content;
}

type Entry = { position: number; at: number; member?: string } & (
  | { type: "run_queued"; request: RunRequest }
  | { type: "run_started"; request: RunRequest; opener?: { call: string } }
  | { type: "run_withdrawn" | "run_reopened"; run: string }
  | { type: "run_finished"; run: string; outcome: Outcome; usage: Usage }
  | { type: "turn_started" | "corrected" | "paused" | "resumed" }
  | { type: "turn_retried" | "restarted" | "reply_discarded"; reason: string }
  | { type: "replied"; parts: Part[] }
  | { type: "compacted"; summary?: { text: string } }
  | { type: "steered"; input: Content }
  | { type: "step_opened"; key: string; input: Content }
  | ({ type: "approval_requested" } & Pending)
  | { type: "approval_decided"; call: string; approved: boolean }
  | { type: "call_started"; call: string }
  | { type: "call_parked"; call: string; on: "time" | { result?: Pending; delivery?: unknown } }
  | { type: "call_woken"; call: string }
  | { type: "call_finished"; call: string; result: CallResult }
  | {
      type: "history_replaced";
      origin: "reset" | "checkpoint" | { fork: { session: string } };
      agent: string;
      messages: Message[];
    }
);

interface Mark {
  at: number;
  reason: string;
}

interface Step {
  number: number;
  parent: number | null;
  run: string;
  kind:
    | "run"
    | "workflow"
    | "turn"
    | "call"
    | "step"
    | "retrieval"
    | "compaction"
    | "approval"
    | "wait"
    | "message"
    | "handoff"
    | "request";
  agent: string;
  name: string;
  call: string | null;
  turn: number | null;
  start: number;
  end: number | null;
  status: string;
  usage: Usage;
  retries: Mark[];
  restarts: Mark[];
  input: string;
  output: string;
}

interface Finding {
  step: number;
  run: string;
  kind: string;
  severity: "warning" | "error";
  message: string;
}

interface Trace {
  steps: Step[];
  findings: Finding[];
}

interface StepDetail {
  input: string | null;
  request: { manifest: { system: string; tools: { name: string }[] } | null; messages: Message[] } | null;
  end: Entry | null;
}

interface Diagnosis {
  first_bad_step: number | null;
  what_went_wrong: string;
  root_cause: string;
  suggested_fix: string;
  confidence: string;
}

/** What a page is given. Its `signal` fires when the user leaves it. */
interface Visit {
  id: string;
  query: URLSearchParams;
  signal: AbortSignal;
}
