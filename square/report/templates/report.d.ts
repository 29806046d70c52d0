// The data that report.js draws, as ../page.py writes it. Only `tsc` reads this file.

/** A number among the pictures stands for `ReportData.pictures` at that place. */
interface Case {
  id: string;
  text: string;
  avoid: string[];
  caption: string;
  referenceCaption: string;
  otherCaption: string;
  groups: string[];
  outcomes: string[];
  references: number[];
  targets: number[];
  targetCount: number;
  // Each of these has an entry for each stage.
  rows: number[][];
  marked: number[][];
  precisions: number[];
  ranks: (number | null)[] | null;
}

interface ReportData {
  cases: Case[];
  /** A name, and a WebP in base64. */
  pictures: [string, string][];
  /** A group or null for all, an outcome, and a count. */
  totals: [string | null, string, number][];
  stages: string[];
  twoRuns: boolean;
  precision: string;
}
