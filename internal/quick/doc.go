// Package quick makes a TCP socket's system calls without telling Go's scheduler. They
// never block, and telling it wakes the runtime's monitor thread, which then polls every
// 20 µs: up to a fifth of a process's time when messages come one by one.
package quick
