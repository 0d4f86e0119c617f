import { hash } from 'node:crypto';
import { namingDeployment } from '../../../shared/core/status/advice.ts';
import type { Snapshot } from '../../../shared/features/monitor/snapshot.ts';
import { reportData } from './rows.ts';
import { SCRIPT } from './script.ts';
import { STYLES } from './styles.ts';

const LEGEND = `<p class="legend"><span><i class="fresh"></i>until renewal</span> <span><i class="late"></i>until expiry</span>
<span><i class="earlier"></i>earlier value, still valid</span> <span><i class="now"></i>now</span></p>`;

function source(text: string): string {
  return `'sha256-${hash('sha256', text, 'base64')}'`;
}

function section(id: string, title: string, lead = ''): string {
  return `<section id="${id}"><h2>${title} <small></small></h2>${lead}<div></div></section>`;
}

/** One page that needs nothing else. All that comes from the fleet is in its JSON, and reaches the page only as text. */
export function reportPage(snapshot: Snapshot): string {
  const named = (text: string): string => namingDeployment(text, snapshot.deployment.name);
  const data = named(JSON.stringify(reportData(snapshot))).replaceAll('<', '\\u003c');
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${source(STYLES)}; script-src ${source(SCRIPT)}">
<title>tokenwheel report</title>
<style>${STYLES}</style>
</head>
<body>
<header><h1 id="title"></h1><p id="taken"></p></header>
<noscript>This report draws itself with JavaScript. ${named('`tokenwheel status`').replace(/`(.*)`/, '<code>$1</code>')} gives the same as text.</noscript>
<p id="old" role="alert" hidden></p>
<div id="verdict"></div>
<div id="counts"></div>
<input id="filter" type="search" placeholder="Filter by name, team, label or state" aria-label="Filter" autocapitalize="none" autocorrect="off" spellcheck="false">
${section('attention', 'Needs attention')}
${section('waiting', 'Offline, paused or under way')}
${section('expiring', 'Expires next')}
${section('slots', 'Credentials, by cluster', LEGEND)}
${section('deliveries', 'Deliveries')}
${section('clusters', 'Clusters')}
${section('watched', 'Watched objects')}
<script id="data" type="application/json">${data}</script>
<script>${SCRIPT}</script>
</body>
</html>
`;
}
