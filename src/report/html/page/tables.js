// The report's tables. hsaprof gives their rows and columns, and this adds links and histograms.

import { button, card, element, prose } from 'page/dom.js';
import { grid } from 'page/grid.js';
import { histogram } from 'page/histogram.js';
import { withMicro } from 'page/units.js';

/** @import { Histogram, Link, ReportData, Table, TableRow } from './types.js' */
/** @import { Navigation } from './navigation.js' */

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
 * @param {ReportData} data
 * @param {Navigation} navigation
 * @returns {HTMLElement}
 */
export function tableGrid({ columns, rows }, { histograms }, navigation) {
  const nameColumn = columns.findIndex((column) => !column.is_numeric);
  /** @type {(row: TableRow, index: number) => Node | string} */
  const cell = ({ texts, link, is_part: isPart }, index) => {
    if (columns[index].is_numeric) return withMicro(texts[index]);
    if (isPart && index === nameColumn) return element('span', { class: 'part muted' }, texts[index]);
    if (!link || index !== nameColumn) return link && 'step' in link ? withMicro(texts[index]) : texts[index];
    return button(texts[index], () => ('step' in link ? navigation.step(link.step) : navigation.events(link)), { class: 'link', title: 'Show in the timeline' });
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
  return grid(withPartsNamed(rows), gridColumns);
}

/**
 * @param {ReportData} data
 * @param {Navigation} navigation
 * @returns {HTMLElement}
 */
export function tables(data, navigation) {
  const shown = data.tables.filter((table) => table.rows.length);
  /** @type {(table: Table) => HTMLElement} */
  const tableCard = (table) => card(table.title, element('p', {}, ...prose(withMicro(table.lead.join(' ')))), tableGrid(table, data, navigation));
  return element('div', {}, ...shown.map(tableCard));
}
