declare module "lockgate:policy/context@1.0.0" {
  interface Counter {
    scope: "run" | "tenant";
    key: string;
  }
  export function attribute(name: string): string | undefined;
  export function attributeNames(): string[];
  export function now(): bigint;
  export function total(counter: Counter): bigint;
  export function add(counter: Counter, amount: bigint, keepSeconds: bigint | undefined): void;
  export function totalDecimal(counter: Counter): string;
  export function addDecimal(counter: Counter, amount: string, keepSeconds: bigint | undefined): void;
  export function zoneOffset(zone: string, unixSeconds: bigint): { seconds: number; abbreviation: string } | undefined;
  export function hasAgent(): boolean;
  export function requireApprovers(count: number): void;
  export function rememberAs(rules: readonly string[]): void;
  export function confined(): boolean;
  export function trustTier(): string;
  export function autonomous(): boolean;
  export function toolIsReadOnly(): boolean;
  export function toolDeclaration(): string;
  export function permissions(): string;
  export function facts(): string;
  export function matchPaths(pattern: string): ("never" | "maybe" | "always")[];
  export function lookup(table: string, key: string): string | undefined;
  export function giveBackOnFailure(counter: Counter): void;
  export function history(query: string): string;
  export function origin(value: string): string;
  export function originsIn(text: string): string;
  export function privateValues(text: string): string;
  export function resultValue(): string;
  export function resultFailed(): boolean;
  export function countInResult(selector: string): number;
  export function redact(selector: string, code: string): void;
  export function print(text: Uint8Array): void;
}
