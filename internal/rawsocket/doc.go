// Package rawsocket reads and writes a TCP socket with system calls that never block, and hides them from Go's scheduler.
//
// A call that the scheduler knows of wakes the runtime's monitor thread, which then polls every 20 µs. When messages come
// one by one, that polling takes a fifth of the broker's time.
//
// But the monitor thread is what preempts goroutines, and in an idle process it sleeps until the next timer. If every call
// were hidden, a message could start long work that nothing preempts. So hide calls only while a short timer is running.
package rawsocket
