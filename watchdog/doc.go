// Package watchdog notices when part of a program has stopped making progress, says where, and
// acts.
//
// Code marks a [Path] while it has work in hand. A checker on its own goroutine looks at every
// path once per check period, and finds a [Stall] when one has been busy for the timeout without
// progress. An idle path is healthy, and so is one that is busy for hours while it keeps finishing
// work or calling [Path.Progress].
//
// The checker counts its own checks and compares no clock readings. Setting the clock changes
// nothing, and a pause of the whole process, such as SIGSTOP and SIGCONT, counts as one check
// however long it lasts.
//
// For each stall the watchdog, in this order:
//
//  1. logs the component, the path and how long it has been stuck;
//  2. dumps all goroutines, the stuck one first, and writes the report file;
//  3. runs the [Config.OnStall] actions;
//  4. follows the [Policy].
//
// A step that panics, or blocks for [Config.ActionTimeout], is left behind and the next one runs.
// A blocked logger, disk or standard error therefore delays a halt but cannot prevent it.
//
// A nil *Watchdog, *Component or *Path is turned off: its methods are safe to call and watch
// nothing. All methods may be called from any goroutine, actions included.
package watchdog
