/** What a call touches, as the host worked it out from its tool's declaration. */
export interface Facts {
  readonly commands: readonly Command[];
  readonly paths: readonly Path[];
  readonly urls: readonly Url[];
  readonly effects: readonly string[];
  /** Why the call may do more than the rest says. Do not allow it on their strength. */
  readonly opaque: string | null;
  /** The home directory, if some path is outside the workspace. */
  readonly home?: string;
}

export interface Command {
  readonly name: string;
  readonly words: readonly string[];
  readonly flags: readonly string[];
  readonly operands: readonly string[];
  readonly variables: readonly { readonly name: string; readonly value: string }[];
  readonly redirects: readonly { readonly operator: string; readonly target: string }[];
  readonly directories: readonly string[];
  readonly effects: readonly string[];
  readonly upstream: readonly string[];
  readonly opaque: boolean;
  /** The directories whose files could make it do more than its effects say. */
  readonly obeys?: readonly string[];
  /** What it does, without what it does it to: `gh pr view`. */
  readonly signature?: string;
}

export interface Path {
  readonly path: string;
  readonly through?: readonly string[];
  readonly access: "read" | "write" | "delete" | "unknown";
  readonly glob: boolean;
  readonly recursive: boolean;
  /** Only its name or size is looked at, and not what is in it. */
  readonly listed?: true;
  /** It is the root of the workspace or of a worktree, or a glob of all that is in one. */
  readonly root?: true;
  readonly workspace: boolean;
  readonly secret: boolean;
  readonly protected: boolean;
  readonly command: number | null;
}

export interface Url {
  readonly url: string;
  readonly scheme: string;
  readonly host: string;
  readonly port: number | null;
  readonly path: string;
  readonly command: number | null;
}

export type Match = "never" | "maybe" | "always";

/** Whether the host is `domain` or beneath it, compared by label. */
export function isWithin(url: Url, domain: string): boolean {
  return `.${url.host}`.endsWith(`.${domain.toLowerCase().replace(/\.$/, "")}`);
}
