const NUMBER = /^(-?\d+)(?:\.(\d+))?(?:[eE]([-+]?\d+))?$/;
/** Past any number that the host lets through. It keeps a text such as "1e999999999" cheap. */
const EXPONENT_MAX = 1_000;

/** A `number` is taken as JavaScript prints it, so the literal `19.99` is exact. */
export type DecimalLike = Decimal | string | bigint | number;

/** An exact number, for money. */
export class Decimal {
  /** Its value is `units / 10 ** places`. */
  private readonly units: bigint;
  private readonly places: number;

  private constructor(units: bigint, places: number) {
    this.units = units;
    this.places = places;
  }

  static from(value: DecimalLike): Decimal {
    const decimal = value instanceof Decimal ? value : Decimal.parse(String(value));
    if (decimal === undefined) throw new TypeError(`expected a number, found ${String(value).slice(0, 40)}`);
    return decimal;
  }

  /** Undefined unless `text` is a number as JSON writes one. */
  static parse(text: string): Decimal | undefined {
    const [, whole, fraction = "", exponent = "0"] = NUMBER.exec(text) ?? [];
    if (whole === undefined || Math.abs(Number(exponent)) > EXPONENT_MAX) return undefined;
    const places = fraction.length - Number(exponent);
    return new Decimal(BigInt(whole + fraction + "0".repeat(Math.max(-places, 0))), Math.max(places, 0));
  }

  plus(other: DecimalLike): Decimal {
    const [own, others, places] = this.aligned(other);
    return new Decimal(own + others, places);
  }

  minus(other: DecimalLike): Decimal {
    const [own, others, places] = this.aligned(other);
    return new Decimal(own - others, places);
  }

  times(other: DecimalLike): Decimal {
    const { units, places } = Decimal.from(other);
    return new Decimal(this.units * units, this.places + places);
  }

  compare(other: DecimalLike): -1 | 0 | 1 {
    const [own, others] = this.aligned(other);
    return own < others ? -1 : own > others ? 1 : 0;
  }

  eq(other: DecimalLike): boolean {
    return this.compare(other) === 0;
  }

  gt(other: DecimalLike): boolean {
    return this.compare(other) > 0;
  }

  gte(other: DecimalLike): boolean {
    return this.compare(other) >= 0;
  }

  lt(other: DecimalLike): boolean {
    return this.compare(other) < 0;
  }

  lte(other: DecimalLike): boolean {
    return this.compare(other) <= 0;
  }

  /** With no exponent and no trailing zeros. */
  toString(): string {
    const digits = (this.units < 0 ? -this.units : this.units).toString().padStart(this.places + 1, "0");
    const point = digits.length - this.places;
    const fraction = digits.slice(point).replace(/0+$/, "");
    return `${this.units < 0 ? "-" : ""}${digits.slice(0, point)}${fraction && "."}${fraction}`;
  }

  toJSON(): string {
    return this.toString();
  }

  /** `a > b` and `a + b` would compare or join two texts. */
  valueOf(): never {
    throw new TypeError("an operator cannot take a Decimal: use `gt`, `lt`, `eq`, `plus` and so on");
  }

  private aligned(other: DecimalLike): [bigint, bigint, number] {
    const that = Decimal.from(other);
    const places = Math.max(this.places, that.places);
    // jco warns of a bigint literal, and turns `**` into `Math.pow`, which takes no bigint.
    const scaled = (decimal: Decimal) => decimal.units * BigInt(`1${"0".repeat(places - decimal.places)}`);
    return [scaled(this), scaled(that), places];
  }
}
