// The JSON that the server sends, as far as the UI reads it. Times are microseconds since the Unix epoch, or RFC 3339.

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

interface Failure {
  kind: string;
  message: string;
}

interface Me {
  user: string | null;
  tenant: string;
  roles: string[];
  has_tenant: boolean;
  has_all_tenants: boolean;
  owner_signals: string[];
  can_diagnose: boolean;
  now: number;
}

interface Pending {
  kind: "approval" | "result";
  call: string;
  path: string[];
  tool: string;
  /** Its long numbers are rounded. Show `arguments_text`. */
  arguments: unknown;
  reason: string;
  may_repeat?: boolean;
  preview?: string;
  requested_at: string;
  expires_at: string | null;
  approvers?: string[];
  schema?: object;
}

interface HeldCall {
  request: Pending;
  arguments_text: string;
  settled: {
    outcome: string;
    at: number;
    by: string | null;
    text: string | null;
    arguments_text: string | null;
  } | null;
  status: string;
}

interface ListedCall {
  session: string;
  title: string | null;
  user: string | null;
  run_id: string | null;
  may_decide: boolean;
  held: HeldCall;
}

interface Inbox {
  calls: ListedCall[];
  stopped: SessionSummary[];
  next: string | null;
}

interface SessionSummary {
  session: string;
  agent: string;
  speaker: string | null;
  instance: string | null;
  user: string | null;
  run_id: string | null;
  status: Status;
  title: string;
  created: number;
  updated: number;
  usage: Usage;
  pending: Pending[];
  signals: string[];
  asking: string[];
  queued: number;
  wake_at: string | null;
  problem: Failure | null;
}

interface SessionPage {
  sessions: SessionSummary[];
  next: string | null;
}

interface TeamMember {
  name: string;
  model: string | null;
  tools: string[];
  workers: string[];
  handoffs: string[];
  contacts: string[];
}

interface AgentSummary {
  name: string;
  description: string;
  model: string | null;
  input_schema: unknown;
  shared: boolean;
  team: TeamMember[];
  instances: SessionSummary[];
  more_instances: boolean;
}

interface Agents {
  default: string;
  agents: AgentSummary[];
}

interface ScheduleSummary {
  name: string;
  agent: string;
  instance: string | null;
  session: string;
  input: string;
  every: string | null;
  cron: string | null;
  timezone: string | null;
  next: string | null;
  last: string | null;
  last_run_id: string | null;
}

interface LiveNode {
  id: string;
  is_this: boolean;
  version: string;
  agents: Record<string, unknown>;
  connections?: { name: string; state: string; reason: string | null }[];
}

interface UsageRow {
  key: string;
  time?: number;
  usage: Usage;
}

interface BudgetUse {
  tenant: string;
  user: string | null;
  period_seconds: number;
  cost_usd: number | null;
  total_tokens: number | null;
  model_calls: number | null;
  used: Usage;
}

type FileNode = { name: string; path: string; children?: FileNode[] };
type MarkdownNode = string | { tag: string; href?: string; start?: number; align?: string; children: MarkdownNode[] };

type Media = { media_type: string; base64?: string; url?: string | null };
type StoredMedia = Media & { position: number; index: number };

interface Content {
  text: string;
  media?: Media[];
}

type Part = { type: "text" | "reasoning"; text: string } | { type: "call"; name: string; arguments: string };
type Message = { user: Content } | { assistant: Part[] } | { tool: { name: string; content: Content } };
type Outcome = "cancelled" | { completed: unknown } | { failed: { kind: string; message: string } };

interface InputItem {
  type: "input";
  text: string;
  attachments: StoredMedia[];
  sender: string | null;
  state: string;
  run: string | null;
  not_before: number | null;
}

interface ReplyItem {
  type: "reply";
  agent: string;
  text: string;
  state: string;
}

interface CallItem {
  type: "call";
  parent: number | null;
  tool: string;
  arguments: string;
  status: string;
  start: number | null;
  end: number | null;
  progress: string | null;
  result: string | null;
  diff: string | null;
  attachments: StoredMedia[];
}

interface EndItem {
  type: "end";
  run: string;
  status: Status;
  failure: Failure | null;
  can_resume: boolean;
  usage: Usage;
}

type Item =
  | InputItem
  | ReplyItem
  | CallItem
  | EndItem
  | { type: "held"; run: string | null; held: HeldCall }
  | { type: "note"; text: string }
  | { type: "fork"; session: string };

type PlacedItem = { place: number; item: Item | null; markdown?: MarkdownNode[]; may_decide?: boolean };
type ThreadChange = { is_whole: boolean; run: string | null; items: PlacedItem[] };
type Thread = { run: string | null; placed: PlacedItem[] };

/** The entries that close a step with more than its `output`. */
type Entry =
  | { type: "run_finished"; outcome: Outcome }
  | { type: "reply_discarded"; reason: string }
  | { type: "replied"; parts: Part[] }
  | { type: "compacted" }
  | { type: "call_finished"; result: Content & { details?: { diff?: unknown } } };

interface Intervention {
  middleware: string;
  subject: string;
  action: "answered" | { changed: string[] } | { blocked: string };
}

interface Mark {
  at: number;
  reason: string;
}

interface Step {
  number: number;
  parent: number | null;
  run: string;
  session?: string;
  sent_to?: { session: string; run: string };
  sent_from?: string;
  interventions?: Intervention[];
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
  forked_from?: string | null;
}

interface StepDetail {
  input: string | null;
  output: string | null;
  attachments: Media[];
  held: HeldCall[];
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

/** What the address says. */
interface Visit {
  page: string;
  id: string;
  query: Record<string, string | undefined>;
}

/** What a tab asks the hub to follow. Each topic is JSON text. */
interface LiveWish {
  url: string;
  token: string | null;
  topics: string[];
}

/** What the hub tells a tab: a topic's data or refusal, the server's time, or what has become of the connection. */
interface LiveNews {
  topic?: string;
  data?: unknown;
  status?: number;
  error?: string;
  now?: number;
  lost?: { reason: string };
  refused?: { token: string | null };
}
