export class HutchError extends Error {
  /** @override */
  name = "HutchError";
}

export class OptionError extends HutchError {
  /** @override */
  name = "OptionError";
}

export class UnavailableError extends HutchError {
  /** @override */
  name = "UnavailableError";
}
