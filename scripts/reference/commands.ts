import type { Command } from 'commander';
import { buildProgram } from '../../cli/program.ts';

const INTRODUCTION = `# Commands

<!-- Written by \`npm run docs\` from the command line's own help. -->

AWS is reached by the SDK's standard settings (\`AWS_PROFILE\`, \`AWS_REGION\`, \`AWS_ENDPOINT_URL\`). Results go to stdout and
progress to stderr. Every command takes \`--json\`, whose times are RFC 3339 in UTC, and \`--name\`. Only a terminal is ever
prompted, and only \`get\` and \`join-token create\` print a secret value.

[Concepts](concepts.md) explains the words and states that commands print.
`;

function helpOf(command: Command): string {
  let text = '';
  command
    .configureHelp({ showGlobalOptions: false, helpWidth: 110 })
    .configureOutput({ writeOut: (part) => (text += part), getOutHasColors: () => false });
  command.outputHelp();
  return text
    .replace(/^ +-h, --help .*\n/m, '')
    .replace(/^Options:\n\n/m, '')
    .trimEnd();
}

function sections(command: Command, path: string[]): string[] {
  const heading = path.length > 0 ? `## ${path.join(' ')}\n\n` : '';
  const own =
    path.length > 0 && command.commands.length > 0 ? [] : [`${heading}\`\`\`text\n${helpOf(command)}\n\`\`\`\n`];
  return [...own, ...command.commands.flatMap((sub) => sections(sub, [...path, sub.name()]))];
}

export async function commandsPage(): Promise<string> {
  return [INTRODUCTION, ...sections(await buildProgram(), [])].join('\n');
}
