// Puts the page together.

import { control } from 'page/controls.js';
import { button, element } from 'page/dom.js';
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

/**
 * @param {[string, HTMLElement][]} pages
 * @returns {{ bar: HTMLElement, open: (index: number) => void }}
 */
function tabbed(pages) {
  /** @type {(chosen: number) => void} */
  const open = (chosen) =>
    pages.forEach(([, page], index) => {
      page.hidden = index !== chosen;
      tabs[index].setAttribute('aria-selected', String(index === chosen));
    });
  const tabs = pages.map(([name, page], index) => {
    page.setAttribute('role', 'tabpanel');
    page.setAttribute('aria-label', name);
    const tab = button(name, () => open(index), { role: 'tab' });
    tab.addEventListener('keydown', (event) => {
      const next = tabs[index + Number(event.key === 'ArrowRight') - Number(event.key === 'ArrowLeft')];
      if (next === tab || !next) return;
      event.preventDefault();
      next.focus();
      next.click();
    });
    return tab;
  });
  open(0);
  return { bar: element('nav', { role: 'tablist' }, ...tabs), open };
}

/**
 * @param {ReportData} data
 * @returns {Promise<{ head: HTMLElement[], body: HTMLElement[] }>}
 */
async function reportPage(data) {
  const timeline = new Timeline(new Trace(data, await unpack(embedded('slices'))));
  control(timeline);
  document.addEventListener('theme', () => timeline.redraw());
  /** @type {import('./overview.js').Jump} */
  const jump = {
    events(isWanted) {
      open(1);
      timeline.search.value = '';
      timeline.select(undefined);
      timeline.highlight(isWanted);
      timeline.step(1);
      timeline.canvas.focus();
    },
    time(from, to) {
      open(1);
      timeline.show(from, to);
    },
    line(key) {
      const row = [...document.querySelectorAll('tr')].find((candidate) => candidate.dataset.line === key);
      if (!row) return false;
      open(3);
      row.focus();
      return true;
    },
  };
  /** @type {[string, HTMLElement][]} */
  const pages = [['Overview', overview(timeline.trace, jump)], ['Timeline', timeline.root], ['Tables', tables(data, jump)], ['Source', sourceView(data, jump)]];
  const { bar, open } = tabbed(pages);
  const { processes } = data.report;
  const run = processes.reduce((longest, process) => Math.max(longest, process.end_ns - process.start_ns), 0);
  const facts = [timeText(run), processes.length > 1 ? `${processes.length} processes` : processes[0]?.host, processes[0]?.memory_mode && `memory: ${processes[0].memory_mode}`];
  return { head: [element('span', { class: 'muted' }, facts.filter(Boolean).join(' · ')), element('span', { class: 'spacer' }), bar], body: pages.map(([, page]) => page) };
}

/** @returns {void} */
function switchTheme() {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === 'dark' ? 'light' : 'dark';
  document.dispatchEvent(new Event('theme'));
}

/**
 * @param {ReportData | ComparisonData | HistoryData | SuiteData | TextData} data
 * @returns {Promise<{ head: HTMLElement[], body: HTMLElement[] }>}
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
