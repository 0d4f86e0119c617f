// A notice as each chat service takes it.
import type { Config } from '../../ports/config.ts';
import type { Notice, Paragraph } from './text.ts';

/**
 * Names and reasons come from clusters. Slack reads `<...>` as a mention or a link, and makes links of addresses even in
 * a code block; its like also read `@name`. The brackets are visible, so that nobody pastes what they cannot see.
 */
export function inert(text: string): string {
  return text
    .replaceAll('`', "'")
    .replace(/@|:(?=\/\/)|(?<=\b(?:mailto|tel)):|(?<=\S)[.。．｡](?=\p{L})/giu, '[$&]')
    .replaceAll('](', '] (')
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;');
}

function forSlack(paragraph: Paragraph): string[] {
  if (typeof paragraph === 'string') return [paragraph];
  return [`*${paragraph.heading}*${paragraph.where}`, '```', ...paragraph.lines.map(inert), '```'];
}

/** Unlike a TextBlock, a TextRun is not Markdown. A card still reads `{{DATE(...)}}` in it. */
function textRun(text: string, style: object = {}): object {
  return { type: 'RichTextBlock', inlines: [{ type: 'TextRun', text: text.replace(/\{(?=\{)/g, '{ '), ...style }] };
}

function forTeams(paragraph: Paragraph): object[] {
  if (typeof paragraph === 'string') return [textRun(paragraph)];
  const lines = paragraph.lines.map((line) => ({ ...textRun(line, { fontType: 'Monospace' }), spacing: 'None' }));
  return [textRun(paragraph.heading + paragraph.where, { weight: 'Bolder' }), ...lines];
}

export function bodyOf(notice: Notice, format: Config['notify'][number]['format']): object {
  if (format !== 'teams') return { text: notice.flatMap(forSlack).join('\n') };
  const content = { type: 'AdaptiveCard', version: '1.2', body: notice.flatMap(forTeams), msteams: { width: 'Full' } };
  return { type: 'message', attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', content }] };
}
