// The findings, each with links to its own events and to its line.

import { button, card, element, prose } from 'page/dom.js';
import { matcherOfFix } from 'page/picks.js';
import { lineKey, placeText, timeText } from 'page/units.js';

/** @import { Fix, ReportData } from './types.js' */
/** @import { Navigation } from './navigation.js' */

/**
 * Such as `in 3 of 8 processes, most in rank 5`.
 * @param {Fix} fix
 * @param {ReportData} data
 * @returns {string}
 */
function whereText(fix, { report }) {
  const { processes } = report;
  if (processes.length < 2 || fix.process === null) return '';
  const { rank, pid } = processes[fix.process];
  const name = rank === null ? `pid ${pid}` : `rank ${rank}`;
  return fix.processes === 1 || fix.kinds.includes('rank-imbalance') ? `in ${name}` : `in ${fix.processes} of ${processes.length} processes, most in ${name}`;
}

/**
 * @param {Fix} fix
 * @param {ReportData} data
 * @param {Navigation} navigation
 * @returns {HTMLElement}
 */
function item(fix, data, navigation) {
  const kernel = data.kinds.find((kind) => kind.symbol !== null && kind.symbol === fix.kernel_symbol);
  const place = placeText(fix) || kernel?.short || (fix.kinds.includes('rank-imbalance') ? 'Host code' : 'The job');
  const hasSource = data.sources?.some(({ path, lines }) => path === fix.file && lines.some(([line]) => line === fix.line));
  const head = [
    matcherOfFix(fix, data) ? button(place, () => navigation.events({ fix: fix.id }), { class: 'link', title: 'Show its events in the timeline' }) : element('b', {}, place),
    ...fix.kinds.map((kind) => element('span', { class: 'badge' }, kind)),
    element('span', { class: 'aside muted' }, whereText(fix, data)),
    hasSource ? button('Source', () => navigation.line(lineKey(fix)), { class: 'link aside' }) : '',
    element('span', { class: 'saving' }, fix.saving_ns ? timeText(fix.saving_ns) : ''),
  ];
  return element('li', {}, element('div', {}, ...head), element('p', {}, ...prose(fix.message)));
}

/**
 * @param {ReportData} data
 * @param {Navigation} navigation
 * @returns {HTMLElement[]}
 */
export function findingCards(data, navigation) {
  const fixes = data.report.fixes.filter((fix) => !fix.accepted);
  /** @type {(listed: Fix[]) => HTMLElement} */
  const list = (listed) => element('ol', { class: 'findings' }, ...listed.map((fix) => item(fix, data, navigation)));
  const faults = fixes.filter((fix) => !fix.kinds.includes('near-roof'));
  const praised = fixes.filter((fix) => fix.kinds.includes('near-roof'));
  const advice = faults.length ? list(faults) : element('p', { class: 'muted' }, 'Nothing was found.');
  const toFix = card('What to fix', advice, element('p', { class: 'muted' }, data.withheld ?? ''));
  return praised.length ? [toFix, card('What to leave alone', list(praised))] : [toFix];
}
