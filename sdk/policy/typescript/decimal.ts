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
    const parts = NUMBER.exec(text);
    if (parts === null) return undefined;
    const whole = parts[1], fraction = parts[2] ?? "", exponent = Number(parts[3] ?? 0);
    if (Math.abs(exponent) > EXPONENT_MAX) return undefined;
    const places = fraction.length - exponent;
    return new Decimal(BigInt(whole + fraction + "0".repeat(Math.max(-places, 0))), Math.max(places, 0));
  }

  plus(other: DecimalLike): Decimal {
    const that = Decimal.from(other);
    return new Decimal(this.unitsBeside(that) + that.unitsBeside(this), Math.max(this.places, that.places));
  }

  minus(other: DecimalLike): Decimal {
    return this.plus(Decimal.from(other).times(-1));
  }

  times(other: DecimalLike): Decimal {
    const { units, places } = Decimal.from(other);
    return new Decimal(this.units * units, this.places + places);
  }

  compare(other: DecimalLike): -1 | 0 | 1 {
    const that = Decimal.from(other);
    const difference = this.unitsBeside(that) - that.unitsBeside(this);
    return difference < 0 ? -1 : difference > 0 ? 1 : 0;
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
    // A regular expression here would be compiled again in each call.
    let end = digits.length;
    while (end > point && digits[end - 1] === "0") end -= 1;
    const fraction = digits.slice(point, end);
    return `${this.units < 0 ? "-" : ""}${digits.slice(0, point)}${fraction && "."}${fraction}`;
  }

  toJSON(): string {
    return this.toString();
  }

  /** `a > b` and `a + b` would compare or join two texts. */
  valueOf(): never {
    throw new TypeError("an operator cannot take a Decimal: use `gt`, `lt`, `eq`, `plus` and so on");
  }

  /** Its units at the finer of the two scales. */
  private unitsBeside(other: Decimal): bigint {
    const more = other.places - this.places;
    // jco warns of a bigint literal, and turns `**` into `Math.pow`, which takes no bigint.
    return more > 0 ? this.units * BigInt(`1${"0".repeat(more)}`) : this.units;
  }
}
