import { realpathSync } from 'node:fs';
import { dirname, isAbsolute, join, resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import { decodeText } from '../lib/text.ts';
import { messageOf } from '../model/errors.ts';
import { readYaml, type PlacedProblem } from './load.ts';
import { isTree, placed, type Part } from './merge.ts';
import { readFileUpTo } from './read-file.ts';
import { filesSchema } from './teams/schema.ts';
import { TeamTotal } from './teams/sizes.ts';
import { MAX_CONFIG_BYTES, tokensIn } from './yaml.ts';

// Finds and reads the files that `include` and `teams` name.

/** Of all further files together, with their aliases written out. */
const MAX_TEXT = 16 * 2 ** 20;
/** A save that broke off looks the same, and would remove all that the file declared. */
const EMPTY_PART = 'The file is empty. Restore it; or delete it, which removes all that it declared.';

interface Match {
  /** As messages give it. */
  name: string;
  real: string;
  /** Its name in the folder of the file that names it, were there no symbolic link between the two. */
  direct: string;
}

export class Parts {
  /** With `include` and `files` taken out. The first is the root. */
  readonly parts: Part[] = [];
  readonly problems: PlacedProblem[] = [];
  /** By file name. */
  readonly teamOfFile = new Map<string, string>();
  /** By real path: the team that has the file, or undefined for the administrators. */
  private readonly holders = new Map<string, string | undefined>();
  private readonly wanted: { from: Part; team: string; patterns: unknown }[] = [];
  private readonly totals = {
    bytes: new TeamTotal('bytes'),
    tokens: new TeamTotal('tokens'),
    declared: new TeamTotal('declared'),
  };
  private text = 0;

  /** `real` is the root's real path, if it is a file. The files of `skipped` teams are not read. */
  constructor(root: Part, real: string | undefined, skipped: ReadonlySet<string>) {
    if (real !== undefined) this.holders.set(real, undefined);
    this.addWithFullRights(root);
    // Only now is every file with full rights known.
    for (const { from, team, patterns } of this.wanted.filter((each) => !skipped.has(each.team))) {
      for (const match of this.matches(from, ['teams', team, 'files'], patterns)) {
        const part = this.claim(from, team, match) && this.read(match, team);
        if (part) this.parts.push(part);
      }
    }
  }

  private addWithFullRights(part: Part): void {
    const { include, ...value } = part.value;
    if (isTree(value.teams)) {
      const teams = Object.entries(value.teams).map(([team, entry]) => {
        if (!isTree(entry)) return [team, entry] as const;
        const { files, ...limits } = entry;
        this.wanted.push({ from: part, team, patterns: files });
        return [team, limits] as const;
      });
      value.teams = Object.fromEntries(teams);
    }
    this.parts.push({ ...part, value });
    for (const match of this.matches(part, ['include'], include)) {
      if (this.holders.has(match.real)) continue;
      this.holders.set(match.real, undefined);
      const included = this.read(match, undefined);
      if (included) this.addWithFullRights(included);
    }
  }

  private matches(from: Part, path: string[], given: unknown): Match[] {
    const patterns = filesSchema.safeParse(given ?? []).data;
    if (!patterns) {
      this.problems.push(placed(from, { path, message: 'Write a list of files or globs, such as ["teams/*.yaml"].' }));
      return [];
    }
    // Standard input and a construct's `config` have a name with no folder, which gives the working one.
    const folder = dirname(from.name);
    const cwd = realpathSync(folder);
    const ignore = patterns.filter((pattern) => pattern.startsWith('!')).map((pattern) => pattern.slice(1));
    return patterns.flatMap((pattern, index) => {
      if (pattern.startsWith('!')) return [];
      const found = globSync(pattern, { cwd, ignore, expandDirectories: false, absolute: isAbsolute(pattern) }).sort();
      if (found.length === 0) {
        const message = `"${pattern}" matches no file in ${resolve(folder)}. Check it: what a missing file declared is removed.`;
        // A team may have no file yet, or have deleted its last.
        this.problems.push(placed(from, { path: [...path, index], message, warning: path[0] === 'teams' }));
      }
      return found.map((file) => {
        const direct = resolve(cwd, file);
        return { name: isAbsolute(file) ? file : join(folder, file), direct, real: realpathSync(direct) };
      });
    });
  }

  /** Whether this file is the team's alone, and has not been read yet. */
  private claim(from: Part, team: string, { name, real, direct }: Match): boolean {
    if (real !== direct) {
      // It could lead to any file of the machine, and errors would quote that.
      const message = "A team's file may not be a symbolic link, or lie behind one. Put the file itself there.";
      this.teamOfFile.set(name, team);
      this.problems.push({ file: name, path: [], message });
      return false;
    }
    if (!this.holders.has(real)) {
      this.holders.set(real, team);
      this.teamOfFile.set(name, team);
      return true;
    }
    const holder = this.holders.get(real);
    const other = holder === undefined ? 'is also read with full rights' : `is also the team ${holder}'s`;
    const message = `${name} ${other}. Narrow the globs, so that each file matches just one.`;
    if (holder !== team) this.problems.push(placed(from, { path: ['teams', team, 'files'], message }));
    return false;
  }

  private read({ name, real }: Match, team: string | undefined): Part | undefined {
    const refuse = (message: string): undefined => void this.problems.push({ file: name, line: 1, path: [], message });
    const { totals } = this;
    const isPast = (total: TeamTotal, amount: () => number): boolean => {
      const fault = team === undefined ? undefined : total.take(team, name, amount());
      if (fault) this.problems.push({ ...fault, line: 1, path: [] });
      return fault !== undefined;
    };
    if (this.text > MAX_TEXT || Object.values(totals).some(({ isSpent }) => isSpent)) return undefined;
    let bytes: Uint8Array;
    try {
      bytes = readFileUpTo(real, MAX_CONFIG_BYTES);
    } catch (error) {
      return refuse(`It cannot be read (${messageOf(error).replace(/,.*/, '')}). Check its permissions.`);
    }
    if (isPast(totals.bytes, () => bytes.length)) return undefined;
    if (isPast(totals.tokens, () => tokensIn(decodeText(bytes)))) return undefined;
    const file = readYaml(bytes, name, EMPTY_PART);
    if (Array.isArray(file)) return void this.problems.push(...file.slice(0, 1000));
    if (!isTree(file.value)) return refuse('This is the wrong kind of file. Write a map of keys, such as credentials.');
    const { length } = JSON.stringify(file.value);
    if (isPast(totals.declared, () => length)) return undefined;
    this.text += length;
    if (this.text > MAX_TEXT)
      return refuse(`With this one the files are over ${MAX_TEXT / 2 ** 20} MiB. Use selectors to say less.`);
    return { name, value: file.value, file, team };
  }
}
