// Flushing before a signal ends the process.
//
// Our handler, the guard, stands in for the default action only. The program sees SIG_DFL where it
// is, and its own handlers run as before: they end in `exit`, `_exit` or the default action, all of
// which we see. The signal is then delivered again where it first struck, so the exit status and
// the core dump are what they would have been.
#include "shim.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

HIDES(sigaction)
HIDES(signal)
HIDES(__sysv_signal)

// How long a thread that can run on waits for the flush at a time, and how long it then runs.
#define WAIT_MS 500
#define RETRY_AFTER_MS 20
// How long a thread that has crashed waits. It may hold a lock that the flush needs.
#define CRASH_WAIT_MS 3000

static volatile sig_atomic_t guarding, waited_ms;
// The signal that will end the process once the flush is done, and the thread that crashed, if any.
static volatile sig_atomic_t waiting_signal, crashed_thread;

// The program's handlers that `call_handler` stands in for.
static struct sigaction wrapped[NSIG];

// Whether the signal can be caught, and ends the process by default.
static bool is_fatal(int number) {
    switch (number) {
    case SIGKILL:
    case SIGSTOP:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
    case SIGCONT:
    case SIGCHLD:
    case SIGURG:
    case SIGWINCH:
        return false;
    default:
        return number > 0 && number < NSIG;
    }
}

// Whether the thread raised the signal by a fault or by `abort`, and so cannot run on.
static bool is_crash(int number, const siginfo_t *info) {
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
                    number == SIGTRAP || number == SIGSYS;
    return (is_fault || number == SIGABRT) && (info->si_code > 0 || info->si_pid == getpid());
}

// Whether a signal that was meant for the program came to a thread of the agent's, as SIGSEGV and
// SIGBUS can. The name is the platform crate's `THREAD_NAME`.
static bool is_stray(const siginfo_t *info) {
    char name[16] = "";
    return info->si_code <= 0 && info->si_code != SI_TKILL && prctl(PR_GET_NAME, name) == 0 &&
           strcmp(name, "warplens-agent") == 0;
}

static void restore_default(int number) {
    struct sigaction by_default = {.sa_handler = SIG_DFL};
    next_sigaction()(number, &by_default, NULL);
}

static void die(int number) {
    restore_default(number);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

// Has the signal end the process as its handler returns, with its own address and registers.
static void die_on_return(int number, siginfo_t *info, ucontext_t *context) {
    restore_default(number);
    sigdelset(&context->uc_sigmask, number);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0)
        die(number);
}

void die_if_signalled(void) {
    if (!waiting_signal || !own_agent())
        return;
    // Without us the process would be dead by now, so no other thread may choose how it ends.
    if (crashed_thread && crashed_thread != syscall(SYS_gettid))
        for (int waited = 0; waited < FLUSH_LIMIT_MS; waited += RETRY_AFTER_MS)
            usleep(RETRY_AFTER_MS * 1000);
    die(waiting_signal);
}

__attribute__((destructor)) static void after_exit(void) { die_if_signalled(); }

// Starts a timer that repeats the signal. Older glibc keeps timers in librt, hence the raw calls.
static bool send_again_soon(int number) {
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    struct itimerspec once = {.it_value.tv_nsec = RETRY_AFTER_MS * 1000000L};
    int timer;
    return syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0 &&
           syscall(SYS_timer_settime, timer, 0, &once, NULL) == 0;
}

// Waits for the flush, and returns whether the process may end now.
static bool flush(const struct agent *agent, int number, const siginfo_t *info) {
    bool is_first = __sync_bool_compare_and_swap(&waiting_signal, 0, number);
    // A thread of the agent's must not wait, since it may be the one that flushes.
    int wait_ms = is_stray(info) ? 0 : WAIT_MS;
    if (wait_ms && is_crash(number, info)) {
        if (is_first)
            crashed_thread = syscall(SYS_gettid);
        agent->finish(CRASH_WAIT_MS, true);
    } else if (!agent->finish(wait_ms, true) && waited_ms < FLUSH_LIMIT_MS) {
        // This thread may hold a lock of CUPTI's or malloc's that the flush needs. Let it run on
        // for a moment.
        waited_ms += wait_ms ? wait_ms : RETRY_AFTER_MS;
        if (send_again_soon(number))
            return false;
    }
    if (!is_first)
        die_if_signalled();
    return true;
}

static void flush_and_die(int number, siginfo_t *info, void *context) {
    int error = errno;
    const struct agent *agent = own_agent();
    if (!agent || flush(agent, number, info))
        die_on_return(number, info, context);
    errno = error;
}

static struct sigaction guard(int number) {
    // A thread whose stack has overflowed can run a handler only on its alternate stack.
    int stack = number == SIGSEGV || number == SIGBUS ? SA_ONSTACK : 0;
    struct sigaction action = {.sa_sigaction = flush_and_die,
                               .sa_flags = SA_SIGINFO | SA_RESTART | stack};
    // The program's handlers must not run, or jump away, in a thread that is dying.
    sigfillset(&action.sa_mask);
    return action;
}

// Runs a handler of the program's after which the default action comes back behind our backs: the
// kernel restores it for SA_RESETHAND, and `abort` does once the handler returns.
static void call_handler(int number, siginfo_t *info, void *context) {
    struct sigaction own = wrapped[number];
    if (own.sa_flags & SA_RESETHAND) {
        struct sigaction action = guard(number);
        next_sigaction()(number, &action, NULL);
    }
    own.sa_sigaction(number, info, context);

    int error = errno;
    const struct agent *agent = own_agent();
    if (agent && number == SIGABRT && info->si_code == SI_TKILL && info->si_pid == getpid()) {
        // Nothing tells `abort` from a `raise` that the program survives, so recording goes on.
        agent->finish(CRASH_WAIT_MS, true);
        agent->resume();
    }
    errno = error;
}

static bool needs_stand_in(int number, sighandler_t handler, int flags) {
    if (!guarding || !is_fatal(number) || handler == SIG_IGN)
        return false;
    return handler == SIG_DFL || number == SIGABRT || flags & SA_RESETHAND;
}

// The action that the program believes to be installed.
static struct sigaction as_seen(int number, struct sigaction installed) {
    if (installed.sa_sigaction == flush_and_die)
        return (struct sigaction){.sa_handler = SIG_DFL};
    if (installed.sa_sigaction == call_handler) {
        installed.sa_sigaction = wrapped[number].sa_sigaction;
        installed.sa_flags &= wrapped[number].sa_flags | ~SA_SIGINFO;
    }
    return installed;
}

static int set_action(int number, const struct sigaction *action, struct sigaction *previous) {
    struct sigaction installed, stand_in;
    if (!guarding || !is_fatal(number))
        return next_sigaction()(number, action, previous);
    if (next_sigaction()(number, NULL, &installed) != 0)
        return -1;
    installed = as_seen(number, installed);

    if (action && needs_stand_in(number, action->sa_handler, action->sa_flags)) {
        if (action->sa_handler == SIG_DFL || action->sa_sigaction == flush_and_die) {
            stand_in = guard(number);
        } else {
            // A program that asks the kernel directly can hand our own function back to us.
            if (action->sa_sigaction != call_handler)
                wrapped[number] = *action;
            stand_in = *action;
            stand_in.sa_sigaction = call_handler;
            stand_in.sa_flags |= SA_SIGINFO;
        }
        action = &stand_in;
    }
    int result = action ? next_sigaction()(number, action, NULL) : 0;
    if (result == 0 && previous)
        *previous = installed;
    return result;
}

// Lets the guard run after a stack overflow in the first thread that asks, if that has no such
// stack of its own. Untouched pages cost nothing.
static void lend_alternate_stack(void) {
    static char memory[1 << 20];
    static bool is_lent;
    stack_t own, lent = {.ss_sp = memory, .ss_size = sizeof memory};
    if (!is_lent && sigaltstack(NULL, &own) == 0 && own.ss_flags & SS_DISABLE)
        is_lent = sigaltstack(&lent, NULL) == 0;
}

EXPORT void warplens_shim_guard_signals(void) {
    waiting_signal = crashed_thread = waited_ms = 0;
    // The kernel spares process 1 the default action, so there is nothing to stand in for.
    guarding = getpid() != 1;
    if (!guarding)
        return;
    for (int number = 1; number < NSIG; number++) {
        struct sigaction own;
        if (set_action(number, NULL, &own) == 0 &&
            needs_stand_in(number, own.sa_handler, own.sa_flags))
            set_action(number, &own, NULL);
    }
    lend_alternate_stack();
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
    return set_action(number, action, previous);
}

#define SET_HANDLER(name, flags)                                                                   \
    EXPORT sighandler_t name(int number, sighandler_t handler) {                                   \
        struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, previous;            \
        if (!guarding || !is_fatal(number) || handler == SIG_ERR)                                  \
            return next_##name()(number, handler);                                                 \
        bool is_ours = needs_stand_in(number, handler, flags);                                     \
        if (set_action(number, is_ours ? &action : NULL, &previous) != 0)                          \
            return SIG_ERR;                                                                        \
        if (!is_ours && next_##name()(number, handler) == SIG_ERR)                                 \
            return SIG_ERR;                                                                        \
        return previous.sa_handler;                                                                \
    }
SET_HANDLER(signal, SA_RESTART)
// Strict ISO C programs get this one for `signal`.
SET_HANDLER(__sysv_signal, SA_RESETHAND | SA_NODEFER)
