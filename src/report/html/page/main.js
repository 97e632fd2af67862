// Puts the page together.

import { control } from 'page/controls.js';
import { button, element, prose } from 'page/dom.js';
import { Navigation } from 'page/navigation.js';
import { overview } from 'page/overview.js';
import { comparisonPage, historyPage, suitePage } from 'page/regressions.js';
import { Trace, unpack } from 'page/slices.js';
import { sourceView } from 'page/source.js';
import { tables } from 'page/tables.js';
import { Timeline } from 'page/timeline.js';
import { timeText } from 'page/units.js';

/** @import { ComparisonData, HistoryData, ReportData, SuiteData, TextData } from './types.js' */

/** @type {(id: string) => string} */
const embedded = (id) => document.getElementById(id)?.textContent ?? '';

/** @typedef {{ head: HTMLElement[], body: HTMLElement[], start?: () => void }} Built `start` runs once it is in the document */

/**
 * @param {[string, HTMLElement][]} pages
 * @param {(name: string) => void} choose Is told of the user's choice of a tab
 * @returns {import('./navigation.js').Tabs & { bar: HTMLElement }}
 */
function tabbed(pages, choose) {
  const names = pages.map(([name]) => name);
  /** @type {(chosen: string) => void} */
  const open = (chosen) =>
    pages.forEach(([name, page], index) => {
      page.hidden = name !== chosen;
      tabs[index].setAttribute('aria-selected', String(name === chosen));
    });
  const tabs = pages.map(([name, page], index) => {
    page.setAttribute('role', 'tabpanel');
    page.setAttribute('aria-label', name);
    const tab = button(name, () => choose(name), { role: 'tab' });
    tab.addEventListener('keydown', (event) => {
      const next = tabs[index + Number(event.key === 'ArrowRight') - Number(event.key === 'ArrowLeft')];
      if (next === tab || !next) return;
      event.preventDefault();
      next.focus();
      next.click();
    });
    return tab;
  });
  open(names[0]);
  return { bar: element('nav', { role: 'tablist' }, ...tabs), names, open, current: () => names[pages.findIndex(([, page]) => !page.hidden)] };
}

/**
 * @param {ReportData} data
 * @returns {Promise<Built>}
 */
async function reportPage(data) {
  const timeline = new Timeline(new Trace(data, await unpack(embedded('slices'))));
  control(timeline);
  document.addEventListener('theme', () => timeline.redraw());
  const navigation = new Navigation(timeline);
  /** @type {[string, HTMLElement][]} */
  const pages = [['Overview', overview(timeline.trace, navigation)], ['Timeline', timeline.root], ['Tables', tables(data, navigation)], ['Source', sourceView(data, navigation)]];
  const tabs = tabbed(pages, (name) => navigation.go(name));
  const { processes, part } = data.report;
  const run = processes.reduce((longest, process) => Math.max(longest, process.end_ns - process.start_ns), 0);
  const facts = [timeText(run), processes.length > 1 ? `${processes.length} processes` : processes[0]?.host, processes[0]?.memory_mode && `memory: ${processes[0].memory_mode}`];
  const head = [element('span', { class: 'muted' }, facts.filter(Boolean).join(' · ')), element('span', { class: 'spacer' }), tabs.bar];
  const banner = part ? [element('p', { class: 'banner chosen' }, ...prose(`Every table and finding is of only ${part}.`))] : [];
  return { head, body: [...banner, ...pages.map(([, page]) => page)], start: () => navigation.start(tabs) };
}

/** @returns {void} */
function switchTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === 'dark' ? 'light' : 'dark';
  document.dispatchEvent(new Event('theme'));
}

/**
 * @param {ReportData | ComparisonData | HistoryData | SuiteData | TextData} data
 * @returns {Promise<Built>}
 */
async function build(data) {
  if (data.page === 'report') return reportPage(data);
  const head = [element('span', { class: 'spacer' })];
  if (data.page === 'text') return { head, body: [element('pre', { class: 'card' }, data.text)] };
  if (data.page === 'suite') return { head, body: suitePage(data) };
  return { head, body: data.page === 'comparison' ? comparisonPage(data) : historyPage(data) };
}

document.documentElement.dataset.theme = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
const built = await build(JSON.parse(embedded('data')));
const title = [element('b', { class: 'brand' }, 'hsaprof'), element('h1', {}, document.title)];
document.body.append(element('header', {}, ...title, ...built.head, button('Light or dark', switchTheme)), element('main', {}, ...built.body));
built.start?.();
