// The report's tables. hsaprof gives their rows and columns, and this adds links and histograms.

import { button, card, element } from 'page/dom.js';
import { grid } from 'page/grid.js';
import { histogram } from 'page/histogram.js';
import { lineKey } from 'page/units.js';

/** @import { Histogram, Kind, Link, ReportData, Table, TableRow } from './types.js' */
/** @import { Jump } from './overview.js' */

/**
 * Tells the kinds of slice that a row is about.
 * @param {Link} link
 * @returns {(kind: Kind) => boolean}
 */
function matcher(link) {
  if ('site' in link) return (kind) => kind.site === link.site;
  if ('kernel' in link) return (kind) => kind.symbol === link.kernel;
  if ('variable' in link) return (kind) => kind.variable === link.variable && kind.style !== 'operation';
  const { samples } = link;
  return (kind) => kind.style === 'sample' && (samples.file ? kind.lines[0] === lineKey(samples) : kind.name === samples.function);
}

/**
 * @param {Link | null} link
 * @param {ReportData['histograms']} histograms
 * @returns {Histogram | undefined}
 */
function durations(link, { sites, kernels, variables }) {
  if (!link) return undefined;
  if ('site' in link) return sites[link.site];
  if ('kernel' in link && Object.hasOwn(kernels, link.kernel)) return kernels[link.kernel];
  if ('variable' in link && Object.hasOwn(variables, link.variable)) return variables[link.variable];
  return undefined;
}

/**
 * Sorting takes a part away from its whole, so each part is given the name of its whole.
 * @param {TableRow[]} rows
 * @returns {TableRow[]}
 */
function withPartsNamed(rows) {
  let whole = '';
  return rows.map((row) => {
    const [name, ...others] = row.texts;
    if (!row.is_part) whole = name;
    return row.is_part ? { ...row, texts: [`${whole} ${name}`, ...others] } : row;
  });
}

/**
 * @param {Table} table
 * @param {ReportData['histograms']} histograms
 * @param {Jump} jump
 * @returns {HTMLElement}
 */
function tableCard({ title, columns, rows }, histograms, jump) {
  const nameColumn = columns.findIndex((column) => !column.is_numeric);
  /** @type {(row: TableRow, index: number) => Node | string} */
  const cell = ({ texts, link, is_part: isPart }, index) => {
    // The text report keeps to ASCII, and the page does not.
    if (columns[index].is_numeric) return texts[index].replaceAll(' us', ' µs');
    if (isPart && index === nameColumn) return element('span', { class: 'part muted' }, texts[index]);
    if (!link || index !== nameColumn) return texts[index];
    return button(texts[index], () => jump.events(matcher(link)), { class: 'link', title: 'Show in the timeline' });
  };
  /** @type {import('./grid.js').Column<TableRow>[]} */
  const gridColumns = columns.map(({ heading, is_numeric: isNumeric }, index) => ({
    title: heading,
    value: (row) => (isNumeric ? (row.numbers[index] ?? 0) : row.texts[index]),
    show: isNumeric ? String : undefined,
    cell: (row) => cell(row, index),
  }));
  if (rows.some((row) => durations(row.link, histograms)?.length)) {
    gridColumns.push({ title: 'Durations', cell: (row) => histogram([durations(row.link, histograms)]) });
  }
  return card(title, grid(withPartsNamed(rows), gridColumns));
}

/**
 * @param {ReportData} data
 * @param {Jump} jump
 * @returns {HTMLElement}
 */
export function tables(data, jump) {
  const shown = data.tables.filter((table) => table.rows.length);
  return element('div', {}, ...shown.map((table) => tableCard(table, data.histograms, jump)));
}
