// scripts/test-console writes openapi.d.ts from docs/openapi.json.
import type { components } from './openapi.js';

export type Api = components['schemas'];

export type Child = Node | string | number | null | undefined | false | Child[];

export interface View {
  /** Aborted when the person leaves the page. */
  signal: AbortSignal;
  /** The parts of the address after the page's own name. */
  path: string[];
  query: URLSearchParams;
  me: Api['Me'];
  /** Whether to offer something. The server has the last word. */
  can(...roles: Api['Role'][]): boolean;
  reload(): void;
}

export type Page = (view: View) => Child | Promise<Child>;

export interface Facts {
  commands: { name: string; words: string[]; variables: { name: string; value: string }[]; effects: string[] }[];
  paths: { path: string; through?: string[]; access: string; recursive: boolean; workspace: boolean; secret: boolean; protected: boolean }[];
  urls: { url: string; host: string }[];
  opaque: string | null;
}

export interface LedgerEvent {
  seq: number;
  at_ms: number;
  type: string;
  hash: string;
  tool_call_id?: string;
  tool?: string;
  tool_pattern?: string;
  thread?: string;
  by?: string;
  verdict?: Api['Verdict'] | Api['ResultVerdict'];
  codes?: string[];
  failed?: boolean;
  unvouched?: boolean;
  original_verdict?: Api['Verdict'];
  source?: Api['Source'];
  code?: string;
  trusted?: boolean;
  approval_id?: string;
  remembered?: string[];
  confined?: boolean;
  decision?: string;
  late?: boolean;
  on?: boolean;
  stop_reason?: string;
  outcome?: string;
  latency_ms?: number;
  modules?: { bundle: string; policy: string; digest: string; verdict: string; code?: string }[];
}

export interface RowRead {
  table: string;
  key: string;
  row: { found: string } | 'absent' | 'no_table' | 'too_old';
}

export interface AuditEntry {
  seq: number;
  at_ms: number;
  hash: string;
  by: string;
  kind: string;
  name: string;
  old: unknown;
  new: unknown;
}

export interface Tool {
  name: string;
  description?: unknown;
  inputSchema?: { required?: unknown; properties?: Record<string, { type?: unknown } | null> };
}
