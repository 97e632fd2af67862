// Tells the events that a link is about. A pick is plain data, so that the page's address can hold it.

import { lineKey } from 'page/units.js';

/** @import { Fix, Kind, Link, ReportData, Track } from './types.js' */
/**
 * @typedef {Exclude<Link, { step: number }> | { line: string } | { fix: number }} Pick
 * @typedef {(kind: Kind, track: Track) => boolean} Matcher
 */

const COPY_STYLES = ['to', 'from', 'copy'];
/** The kinds of finding whose events are those of the host, though their line may have a kernel. */
const OF_HOST = ['host-fallback', 'no-kernel', 'gpu-idle', 'rank-imbalance', 'offload-candidate', 'scalar-loop', 'thread-imbalance', 'lock-contention'];

/**
 * The tests for a fix's own events, with the most exact first.
 * @param {Fix} fix
 * @param {ReportData} data
 * @returns {((kind: Kind) => boolean)[]}
 */
function testsOf(fix, data) {
  const variables = data.report.findings.filter((finding) => finding.fix === fix.id).flatMap((finding) => finding.variable ?? []);
  /** @type {(kind: Kind) => boolean} */
  const isAtPlace = (kind) => (fix.file ? kind.lines.includes(lineKey(fix)) : kind.symbol !== null && kind.symbol === fix.kernel_symbol);
  /** @type {(kind: Kind) => boolean} */
  const isOfVariable = (kind) => !variables.length || variables.includes(kind.variable ?? '');
  /** @type {(kind: Kind) => boolean} */
  const isConstruct = (kind) => isAtPlace(kind) && kind.style === 'construct';
  if (fix.kinds.some((kind) => kind.includes('transfer') || kind === 'round-trip')) {
    return [(kind) => isAtPlace(kind) && isOfVariable(kind) && COPY_STYLES.includes(kind.style), (kind) => isAtPlace(kind) && isOfVariable(kind), isConstruct];
  }
  if (fix.kinds.some((kind) => kind.includes('allocation'))) {
    return [(kind) => isAtPlace(kind) && isOfVariable(kind) && kind.name === 'alloc', isConstruct];
  }
  if (fix.kinds.some((kind) => OF_HOST.includes(kind))) {
    const isOfWholeRank = !fix.file && !fix.kernel_symbol;
    return [isConstruct, isAtPlace, (kind) => isOfWholeRank && kind.style === 'mpi'];
  }
  return [(kind) => kind.style === 'kernel' && (isAtPlace(kind) || (kind.symbol !== null && kind.symbol === fix.kernel_symbol)), isAtPlace];
}

/**
 * A fix's events, in the process whose figures it gives.
 * @param {Fix | undefined} fix
 * @param {ReportData} data
 * @returns {Matcher | undefined} Nothing if the timeline has none of them
 */
export function matcherOfFix(fix, data) {
  if (!fix) return undefined;
  /** @type {(process: number) => boolean} */
  const hasFault = (process) => fix.process === null || data.processes[process].id === fix.process;
  const kinds = data.kinds.filter((kind) => hasFault(kind.process));
  const test = testsOf(fix, data).find((candidate) => kinds.some(candidate));
  return test && ((kind, track) => hasFault(track.process) && test(kind));
}

/**
 * @param {Pick} pick
 * @param {ReportData} data
 * @returns {Matcher | undefined}
 */
export function matcher(pick, data) {
  if ('fix' in pick) return matcherOfFix(data.report.fixes[pick.fix], data);
  if ('line' in pick) return (kind) => kind.lines.includes(pick.line);
  if ('site' in pick) return (kind) => kind.site === pick.site;
  if ('kernel' in pick) return (kind) => kind.symbol === pick.kernel;
  if ('variable' in pick) return (kind) => kind.variable === pick.variable && kind.style !== 'operation';
  const { samples } = pick;
  return samples && ((kind) => kind.style === 'sample' && (samples.file ? kind.lines[0] === lineKey(samples) : kind.name === samples.function));
}
