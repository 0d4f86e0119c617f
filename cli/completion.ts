import { Argument, type Command } from 'commander';
import { action, examples } from './invocation.ts';
import { buildProgram } from './program.ts';

/** Each command's path, such as `clusters add`, with the words that may follow it. */
function wordsAfter(command: Command, path: string[] = []): [path: string, words: string[]][] {
  const help = command.createHelp();
  const options = [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)].flatMap(
    ({ long }) => long ?? [],
  );
  const choices = command.registeredArguments.flatMap(({ argChoices = [] }) => argChoices);
  const words = new Set([...command.commands.map((sub) => sub.name()), ...choices, ...options]);
  return [[path.join(' '), [...words]], ...command.commands.flatMap((sub) => wordsAfter(sub, [...path, sub.name()]))];
}

function bash(table: ReturnType<typeof wordsAfter>): string {
  return `_tokenwheel() {
  local at="" word words
  for word in "\${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "\${at:+$at }$word" in ${table
      .slice(1)
      .map(([path]) => `"${path}"`)
      .join('|')}) at="\${at:+$at }$word" ;; esac
  done
  case "$at" in
${table.map(([path, words]) => `    "${path}") words="${words.join(' ')}" ;;`).join('\n')}
  esac
  # Options only once a dash is typed, so that file names still complete.
  [[ "\${COMP_WORDS[COMP_CWORD]}" == -* ]] || words="\${words%%--*}"
  COMPREPLY=($(compgen -W "$words" -- "\${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _tokenwheel tokenwheel`;
}

function fish(table: ReturnType<typeof wordsAfter>): string {
  const lines = table.flatMap(([path, words]) => {
    const when = path
      ? path
          .split(' ')
          .map((word) => `__fish_seen_subcommand_from ${word}`)
          .join('; and ')
      : '__fish_use_subcommand';
    return words.map(
      (word) =>
        `complete -c tokenwheel -n '${when}' ${word.startsWith('--') ? `-l ${word.slice(2)}` : `-f -a ${word}`}`,
    );
  });
  return lines.join('\n');
}

const SCRIPTS = {
  bash,
  zsh: (table: ReturnType<typeof wordsAfter>): string =>
    `autoload -U +X compinit bashcompinit && compinit && bashcompinit\n${bash(table)}`,
  fish,
};

export function define(command: Command): void {
  command
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .addHelpText('after', examples('source <(tokenwheel completion bash)', 'tokenwheel completion fish | source'))
    .action(
      action(async (_invocation, shell: keyof typeof SCRIPTS) => {
        const script = SCRIPTS[shell](wordsAfter(await buildProgram()));
        return { json: { script }, text: [script] };
      }),
    );
}
