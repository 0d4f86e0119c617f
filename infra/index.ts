export type { Configuration } from './configuration.ts';
export type { TokenwheelProps } from './props.ts';
export { Tokenwheel } from './tokenwheel.ts';
