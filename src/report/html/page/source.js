// The lines around each construct, with their costs.

import { button, card, element } from 'page/dom.js';
import { countText, lineKey, timeText } from 'page/units.js';

/**
 * What PC samples say of each line, whichever kernels it is in.
 * @param {import('./types.js').Report} report
 * @returns {Map<string, string>}
 */
function waveTexts(report) {
  /** @type {Map<string, import('./types.js').WaveLine[]>} */
  const byLine = new Map();
  for (const line of report.pc_samples.flatMap((kernel) => kernel.lines)) {
    const key = lineKey({ ...line, function: null });
    byLine.set(key, [...(byLine.get(key) ?? []), line]);
  }
  /** @type {(lines: import('./types.js').WaveLine[]) => string} */
  const describe = (lines) => {
    const samples = lines.reduce((sum, line) => sum + line.samples, 0);
    const lanes = lines.reduce((sum, line) => sum + line.samples * (line.active_lanes ?? NaN), 0) / samples;
    /** @type {Map<string, number>} */
    const stalls = new Map();
    for (const [reason, count] of lines.flatMap((line) => Object.entries(line.stall_reasons ?? {}))) {
      stalls.set(reason, count + (stalls.get(reason) ?? 0));
    }
    const [stall] = [...stalls].sort(([, one], [, other]) => other - one);
    const parts = [countText(samples), Number.isNaN(lanes) ? '' : `${lanes.toFixed(0)} lanes`, stall ? `${countText(stall[1])} ${stall[0]}` : ''];
    return parts.filter(Boolean).join(' · ');
  };
  return new Map([...byLine].map(([key, lines]) => [key, describe(lines)]));
}

/**
 * @param {import('./types.js').ReportData} data
 * @param {import('./navigation.js').Navigation} navigation
 * @returns {HTMLElement}
 */
export function sourceView({ report, sources }, navigation) {
  const FIGURES = ['Calls', 'Host time', 'Kernel time', 'Copy time', 'CPU time'];
  /** @type {Map<string, number[]>} */
  const costs = new Map();
  /** @type {(key: string, figures: number[]) => void} */
  const add = (key, figures) => void costs.set(key, figures.map((figure, index) => figure + (costs.get(key)?.[index] ?? 0)));
  for (const row of report.sites.flatMap((site) => [site, ...site.callers])) {
    add(lineKey(row), [row.calls, row.host_ns, row.kernels.ns, row.to_device.ns + row.from_device.ns + row.between_devices.ns, 0]);
  }
  for (const spot of report.hotspots) add(lineKey(spot), [0, 0, 0, 0, spot.ns]);
  const used = FIGURES.map((_, index) => index).filter((index) => [...costs.values()].some((figures) => figures[index]));
  const waves = waveTexts(report);
  const titles = [...used.map((index) => FIGURES[index]), ...(waves.size ? ['GPU samples'] : []), 'Line', ''];

  const files = (sources ?? []).map(({ path, problem, lines }) => {
    const rows = lines.map(([line, text], index) => {
      const key = lineKey({ file: path, line, function: null });
      const figures = costs.get(key);
      const cells = used.map((column) => element('td', { class: 'number' }, figures?.[column] ? (column ? timeText : countText)(figures[column]) : ''));
      if (waves.size) cells.push(element('td', { class: 'number' }, waves.get(key) ?? ''));
      const number = figures ? button(String(line), () => navigation.events({ line: key }), { class: 'link', title: 'Show in the timeline' }) : String(line);
      const kinds = new Set(report.findings.filter((finding) => !finding.accepted && lineKey(finding) === key).map((finding) => finding.kind));
      const badges = [...kinds].map((kind) => element('span', { class: 'badge' }, kind));
      const classes = `${figures || waves.has(key) ? 'costly' : ''} ${index && lines[index - 1][0] + 1 < line ? 'apart' : ''}`;
      return element('tr', { class: classes, 'data-line': key, tabindex: '-1' }, ...cells, element('td', { class: 'number muted' }, number), element('td', { class: 'code' }, text, ...badges));
    });
    const head = element('tr', {}, ...titles.map((title) => element('th', { class: 'number', scope: 'col' }, title)));
    const table = element('table', { class: 'source' }, element('thead', {}, head), element('tbody', {}, ...rows));
    return card(path, problem ? element('p', { class: 'muted' }, problem) : element('div', { class: 'grid' }, table));
  });
  const nothing = sources ? 'The trace names no source file. Build with -g.' : 'This page was made with --no-source.';
  return element('div', {}, ...(files.length ? files : [card('Source', element('p', { class: 'muted' }, nothing))]));
}
