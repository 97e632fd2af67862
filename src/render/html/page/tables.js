// Constructs, kernels, variables and hotspots.

import { button, card, element } from './dom.js';
import { grid } from './grid.js';
import { histogram } from './histogram.js';
import { bytesText, countText, lineKey, placeText, timeText } from './units.js';

/** @import { Copies, Kind, ReportData } from './types.js' */

/** @type {import('./grid.js').Column<Copies>[]} */
const COPY_COLUMNS = [
  { title: 'To GPU', value: (row) => row.to_device.ns, show: timeText },
  { title: 'Bytes to', value: (row) => row.to_device.bytes, show: bytesText },
  { title: 'From GPU', value: (row) => row.from_device.ns, show: timeText },
  { title: 'Bytes from', value: (row) => row.from_device.bytes, show: bytesText },
  { title: 'GPU to GPU', value: (row) => row.between_devices.ns, show: timeText },
];

/**
 * @param {ReportData} data
 * @param {import('./overview.js').Jump} jump
 * @returns {HTMLElement}
 */
export function tables({ report, labels, histograms }, jump) {
  /** @type {(text: string, isWanted: (kind: Kind) => boolean) => HTMLElement} */
  const link = (text, isWanted) => button(text, () => jump.events(isWanted), { class: 'link', title: 'Show in the timeline' });
  /** @type {(all: Record<string, import('./types.js').Histogram>, name: string) => Node | string} */
  const named = (all, name) => histogram([Object.hasOwn(all, name) ? all[name] : undefined]);
  const constructs = grid(report.sites.map((site, index) => ({ ...site, index })), [
    { title: 'Construct', value: ({ index }) => labels[index], cell: ({ index }) => link(labels[index], (kind) => kind.site === index) },
    { title: 'Calls', value: (site) => site.calls, show: countText },
    { title: 'Host', value: (site) => site.host_ns, show: timeText },
    { title: 'Kernels', value: (site) => site.kernels.ns, show: timeText },
    ...COPY_COLUMNS,
    { title: 'Durations of its calls', cell: ({ index }) => histogram([histograms.sites[index]]) },
  ]);
  const kernels = grid(report.kernels, [
    { title: 'Kernel', value: ({ name }) => name, cell: ({ name, symbol }) => link(name, (kind) => kind.symbol === symbol) },
    { title: 'Launches', value: (kernel) => kernel.count, show: countText },
    { title: 'Time', value: (kernel) => kernel.ns, show: timeText },
    { title: 'Min', value: (kernel) => kernel.min_ns ?? 0, show: timeText },
    { title: 'Median', value: (kernel) => kernel.p50_ns ?? 0, show: timeText },
    { title: 'Max', value: (kernel) => kernel.max_ns ?? 0, show: timeText },
    { title: 'Durations', cell: ({ symbol }) => named(histograms.kernels, symbol) },
  ]);
  const variables = grid(report.variables, [
    { title: 'Variable', value: ({ name }) => name, cell: ({ name }) => link(name, (kind) => kind.variable === name && kind.style !== 'operation') },
    { title: 'Copies', value: (row) => row.to_device.count + row.from_device.count + row.between_devices.count, show: countText },
    ...COPY_COLUMNS,
    { title: 'Durations of its copies', cell: ({ name }) => named(histograms.variables, name) },
  ]);
  const hotspots = grid(report.hotspots, [
    {
      title: 'Function',
      value: (spot) => spot.function ?? '?',
      cell: (spot) => link(spot.function ?? '?', (kind) => kind.style === 'sample' && (spot.file ? kind.lines[0] === lineKey(spot) : kind.name === spot.function)),
    },
    { title: 'Line', value: (spot) => (spot.line ? placeText(spot) : '') },
    { title: 'CPU time', value: (spot) => spot.ns, show: timeText },
    { title: 'While the GPUs were idle', value: (spot) => spot.gpu_idle_ns, show: timeText },
  ]);
  /** @type {[string, unknown[], HTMLElement][]} */
  const all = [['Constructs', report.sites, constructs], ['Kernels', report.kernels, kernels], ['Variables', report.variables, variables], ['Hotspots', report.hotspots, hotspots]];
  return element('div', {}, ...all.filter(([, rows]) => rows.length).map(([title, , table]) => card(title, table)));
}
