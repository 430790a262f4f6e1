/* A UDP link, presented to the master's loop with the functions of FMI 2. Python opens the socket,
   fills the tables and words the messages. The constants and structures mirror compiled.py. */
#ifdef _WIN32
#include <winsock2.h>
#define EXPORT __declspec(dllexport)
#define poll WSAPoll
#define LAST_ERROR WSAGetLastError()
#define FOUND_NOBODY WSAECONNRESET /* about a packet that was sent earlier */
typedef int socklen_t;
#else
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#define EXPORT
#define LAST_ERROR errno
#define FOUND_NOBODY ECONNREFUSED
#endif
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "packet.h"

enum { FMI_OK = 0, FMI_ERROR = 3 };
enum { RECEIVED, LOST, LATE, REORDERED, MALFORMED, FOREIGN, UNSENT, KINDS };
enum { HELLO = 1, LAST = 2 };

#define LARGEST_PACKET 65536
#define MOST_SKIPPED 256
#define ANY_AGE INT64_MAX
#define SURPLUS (-1)
/* In seconds: */
#define JITTER 0.01  /* a step that begins later than this is a stall of the plant */
#define REPEAT 0.02  /* until a packet is repeated, if answers say which one they are for */
#define RARELY 0.5   /* and otherwise, until the peer is first there */
#define SETTLE 0.1   /* for a packet that may follow another */
#define PATIENCE 0.3 /* for which an interrupted step still waits for its answer */

typedef struct {
    double quiet; /* seconds since the last good packet */
    int64_t dropped[KINDS];
    Cause causes[KINDS];
} Watchdog;

/* Follows the peer's count, as SequenceCheck of supervision.py does. */
typedef struct {
    int64_t is_known, may_have_restarted;
    uint64_t last, position, restart, excused; /* `position` is `last` without its wraps */
    uint64_t skipped_count, skipped[MOST_SKIPPED];
} Order;

typedef struct {
    Layout out, back;
    int64_t socket, host, port, source_port; /* any source port will do if it is 0 */
    int64_t is_raw, is_lockstep, is_watched, stops_on_silence;
    double timeout, max_age, connect_timeout;
    int64_t *wall_times; /* wall_start, released and began of RealTime in loop/tables.py */
    int64_t (*nanoseconds)(void);
    unsigned long (*this_thread)(void);
    int (*hear_signals)(void), (*empty_ring)(void); /* these two enter Python */
    uint64_t main_thread;
    _Atomic int64_t is_interrupted;
    /* The variables, by value reference: sent, received, the counts, and `silent`. */
    double *values;
    int64_t sent_count, received_count;
    double *newest, *candidate; /* of the received signals */
    double *trace;              /* see `keep_trace` in udp.py */
    double *ring;               /* rows for the capture */
    int64_t ring_rows;
    _Atomic int64_t rows_written, rows_read;
    Watchdog incoming, outgoing;
    Order order;
    uint64_t sequence, theirs, their_echo;
    int64_t has_started, awaits_peer, repeats;
    double time, stepped_at, waited, heard_at;
    uint8_t sent[LARGEST_PACKET], buffer[LARGEST_PACKET];
} Link;

static double seconds(const Link *l) { return 1e-9 * l->nanoseconds(); }

static double *counts(Link *l) { return l->values + l->sent_count + l->received_count; }

static void count(Link *l, int kind, double more) {
    counts(l)[kind] = fmin(counts(l)[kind] + more, INT32_MAX);
}

static void feed(Watchdog *dog) {
    dog->quiet = 0;
    memset(dog->dropped, 0, sizeof dog->dropped);
}

static bool drop(Link *l, int kind, Cause cause) {
    Watchdog *dog = kind == UNSENT ? &l->outgoing : &l->incoming;
    count(l, kind, 1);
    dog->dropped[kind]++, dog->causes[kind] = cause;
    return false;
}

/* How far a count is ahead of another, where both wrap after `span`. */
static uint64_t ahead_of(uint64_t number, uint64_t other, uint64_t span) {
    return number - other + (number < other ? span + 1 : 0);
}

static bool is_forward(uint64_t ahead, uint64_t span) { return ahead && ahead <= span - span / 2; }

static void forget(Order *o) {
    o->is_known = o->may_have_restarted = o->excused = o->skipped_count = 0;
}

static bool was_skipped(const Order *o, uint64_t position) {
    for (uint64_t i = 0; i < o->skipped_count && i < MOST_SKIPPED; i++)
        if (o->skipped[i] == position) return true;
    return false;
}

/* A number that lies behind is of an old packet, or of a peer that has started again. */
static bool is_in_order(Link *l, uint64_t number, bool may_be_new) {
    Order *o = &l->order;
    uint64_t span = l->back.of_role[COUNTER]->span;
    uint64_t ahead = o->is_known ? ahead_of(number, o->last, span) : 1;
    if (!is_forward(ahead, span)) {
        /* A count that stands still is a peer that hangs, unless it was asked to repeat itself. */
        bool repeats = l->is_lockstep && !l->is_raw;
        if (!may_be_new || !(ahead || repeats)) return false;
        uint64_t onward = ahead_of(number, o->restart, span);
        /* Old raw packets in a row look like a new start, but for the pause that one takes. */
        bool has_paused = !l->is_raw || l->incoming.quiet + l->waited >= fmin(l->timeout / 2, 1);
        if (!(o->may_have_restarted && has_paused && (onward == 1 || (repeats && !onward)))) {
            if (!was_skipped(o, o->position + ahead - span - 1))
                o->may_have_restarted = true, o->restart = number;
            return false;
        }
        forget(o);
        ahead = 1;
    }
    if (ahead - 1 > o->excused) count(l, LOST, ahead - 1 - o->excused);
    o->position += ahead;
    for (uint64_t back = 1; back < ahead && back <= MOST_SKIPPED; back++)
        o->skipped[o->skipped_count++ % MOST_SKIPPED] = o->position - back;
    o->is_known = true, o->last = number, o->may_have_restarted = o->excused = 0;
    return true;
}

/* In order, and an answer to a packet of ours that is at most `oldest` back. */
static bool is_current(Link *l, const Header *header, int64_t oldest) {
    if (!l->has_started && !l->is_raw) { /* any answer to the greeting will do */
        l->theirs = header->counter;
        return true;
    }
    const Field *echo = l->back.of_role[ECHO];
    bool echoes = echo && (header->echo || l->is_raw);
    /* A packet that answers a newer one of ours was sent later, whatever its own number is. */
    bool may_be_new =
        !echoes || is_forward(ahead_of(header->echo, l->their_echo, echo->span), echo->span);
    if (l->back.of_role[COUNTER] && !is_in_order(l, header->counter, may_be_new))
        return drop(l, REORDERED, (Cause){.found = header->counter, .expected = l->theirs});
    l->theirs = header->counter;
    if (oldest == SURPLUS) return drop(l, LATE, (Cause){0});
    if (echo && (echoes || l->is_lockstep)) {
        uint64_t ours = l->sequence > echo->span ? l->sequence % (echo->span + 1) : l->sequence;
        if (header->echo > echo->span || ahead_of(ours, header->echo, echo->span) > oldest)
            return drop(l, LATE, (Cause){.found = header->echo, .expected = ours});
    }
    l->their_echo = header->echo;
    return true;
}

static bool judge(Link *l, int64_t size, int64_t oldest) {
    Header header;
    Cause cause;
    bool is_whole = decode_header(&l->back, l->buffer, size, &header, &cause);
    if (is_whole && header.flags & HELLO && l->has_started) return false; /* one more greeting */
    if (!is_whole || !decode_signals(&l->back, l->buffer, l->candidate, &cause)) {
        l->order.excused++; /* its number is not also lost */
        return drop(l, MALFORMED, cause);
    }
    return is_current(l, &header, oldest);
}

/* In lockstep without an echo, only their order says which packet an answer is for. */
static bool answers_by_order(const Link *l) { return l->is_lockstep && !l->back.of_role[ECHO]; }

/* Whether a good packet was in the queue. A flood cannot hold the step up. */
static bool receive(Link *l, double h, int64_t oldest) {
    bool is_fresh = false;
    for (int64_t left = h > 0.0128 ? 20000 * h : 256; left > 0; left--) {
        struct sockaddr_in from;
        socklen_t length = sizeof from;
        int64_t size = recvfrom(l->socket, (char *)l->buffer, LARGEST_PACKET, 0,
                                (struct sockaddr *)&from, &length);
        if (size < 0 && LAST_ERROR == FOUND_NOBODY) continue;
        if (size < 0) break;
        int64_t host = ntohl(from.sin_addr.s_addr), port = ntohs(from.sin_port);
        if (host != l->host || (l->source_port && port != l->source_port)) {
            drop(l, FOREIGN, (Cause){.found = host << 16 | port});
        } else if (judge(l, size, oldest)) {
            memcpy(l->newest, l->candidate, l->received_count * sizeof(double));
            count(l, RECEIVED, 1);
            feed(&l->incoming);
            is_fresh = true;
            if (answers_by_order(l)) break;
        }
    }
    return is_fresh;
}

static bool await(const Link *l, double time) {
    struct pollfd wanted = {.fd = l->socket, .events = POLLIN};
    return poll(&wanted, 1, (int)ceil(1e3 * time)) > 0;
}

static void leave_trace(Link *l, const double *values) {
    for (int64_t i = 0; i < l->sent_count; i++)
        if (!isnan(values[i])) l->trace[i] = values[i];
    double *rest = l->trace + l->sent_count;
    memcpy(rest, &l->sequence, sizeof l->sequence);
    memcpy(rest + 1, &l->theirs, sizeof l->theirs);
    rest[2] = l->time;
}

static bool send_packet(Link *l, int flags, double h, const double *values) {
    if (!l->out.size) return true;
    if (l->trace) leave_trace(l, values);
    encode(&l->out, &(Header){l->sequence, l->theirs, flags, l->time, h}, values, l->sent);
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(l->port)};
    to.sin_addr.s_addr = htonl(l->host);
    if (sendto(l->socket, (char *)l->sent, l->out.size, 0, (struct sockaddr *)&to, sizeof to) < 0)
        return drop(l, UNSENT, (Cause){.found = LAST_ERROR});
    feed(&l->outgoing);
    return true;
}

/* Python sees Ctrl-C only on its main thread, where no paced run steps, and only when it runs. */
static bool must_give_up(Link *l, double now) {
    if (l->is_interrupted && l->waited > PATIENCE) return true;
    if (now - l->heard_at < PATIENCE || l->this_thread() != l->main_thread) return false;
    l->heard_at = now;
    return l->hear_signals();
}

/* Send until the answer comes. A peer that cannot tell a repeat gets one only as a last resort. */
static int ask(Link *l, double h) {
    bool by_order = answers_by_order(l);
    double due = 0, interval = by_order ? fmin(l->timeout / 2, 1) : REPEAT;
    if (by_order && l->awaits_peer) interval = RARELY;
    double timeout = l->awaits_peer ? l->connect_timeout : l->timeout;
    int64_t sends = 0, *dropped = l->incoming.dropped;
    l->waited = 0;
    if (by_order) receive(l, 0, SURPLUS);
    double began = seconds(l); /* only now, since a stall of the plant is no silence of the peer */
    while ((l->waited = seconds(l) - began) < timeout) {
        if (must_give_up(l, began + l->waited)) return FMI_ERROR;
        if (l->waited >= due) {
            bool is_sent = send_packet(l, 0, h, l->values);
            due = l->waited + (is_sent ? interval : REPEAT);
            l->repeats += is_sent && sends++;
        }
        int64_t unusable = dropped[MALFORMED] + dropped[REORDERED];
        if (!await(l, fmin(fmin(due, timeout) - l->waited, REPEAT))) continue;
        if (receive(l, 0, 0)) {
            /* An answer to a repeat must not pass for that to the next step. */
            while (by_order && --sends > 0 && await(l, SETTLE)) receive(l, 0, SURPLUS);
            return FMI_OK;
        }
        if (dropped[MALFORMED] + dropped[REORDERED] > unusable) due = fmin(due, l->waited + SETTLE);
    }
    if (l->awaits_peer) return FMI_ERROR;
    l->incoming.quiet += l->timeout, l->outgoing.quiet += l->timeout;
    receive(l, 0, 0);
    return FMI_OK;
}

/* The first step has waited for a raw peer. The paced run's clock starts only now. */
static void start_clock(Link *l) {
    int64_t waited = 1e9 * (seconds(l) - l->stepped_at);
    for (int i = 0; l->wall_times && i < 3; i++) l->wall_times[i] += waited;
    l->awaits_peer = false, l->repeats = 0;
}

static void pass_time(Link *l, double h) {
    double before = l->stepped_at;
    l->stepped_at = seconds(l);
    if (l->has_started) { /* while the plant stalls, it gives the peer nothing to answer */
        double passed = fmin(l->stepped_at - before, h + JITTER);
        l->incoming.quiet += passed, l->outgoing.quiet += passed;
        return;
    }
    l->has_started = true;
    feed(&l->incoming), feed(&l->outgoing);
    if (!l->is_raw) memset(counts(l), 0, KINDS * sizeof(double));
}

static void publish(Link *l) {
    bool is_silent = (l->is_watched && l->incoming.quiet >= l->timeout) ||
                     (l->outgoing.dropped[UNSENT] && l->outgoing.quiet >= l->timeout);
    double *outputs = l->values + l->sent_count;
    counts(l)[KINDS] = is_silent;
    if (!is_silent) memcpy(outputs, l->newest, l->received_count * sizeof(double));
    else
        for (const Field *f = l->back.fields; f < l->back.fields + l->back.count; f++)
            if (f->role == SIGNAL && !isnan(f->safe)) outputs[f->slot] = f->safe;
}

static int capture(Link *l, double time) {
    int64_t outputs = l->received_count + KINDS + 1;
    if (l->rows_written - l->rows_read == l->ring_rows && l->empty_ring()) return FMI_ERROR;
    double *row = l->ring + l->rows_written % l->ring_rows * (1 + outputs);
    row[0] = time;
    memcpy(row + 1, l->values + l->sent_count, outputs * sizeof(double));
    l->rows_written++;
    return FMI_OK;
}

EXPORT int udp_step(Link *l, double time, double h) {
    /* A step after the watchdog has tripped, so that the plant has had the safe values. */
    if (counts(l)[KINDS] && l->stops_on_silence) return FMI_ERROR;
    pass_time(l, h);
    l->time = time;
    if (!l->is_lockstep) {
        /* What is read first can only answer an earlier step, so the delay does not jitter. */
        l->sequence++;
        receive(l, h, 1 + (int64_t)fmin(rint(l->max_age / h), 1e18));
        send_packet(l, 0, h, l->values);
    } else {
        l->sequence++;
        if (ask(l, h)) return FMI_ERROR;
        if (l->awaits_peer) start_clock(l);
    }
    publish(l);
    return l->ring ? capture(l, time + h) : FMI_OK;
}

/* Send, and listen for a moment. To a raw peer, this is an ordinary packet. */
EXPORT void udp_greet(Link *l, const double *values) {
    l->sequence += l->is_raw;
    send_packet(l, HELLO, 0, values);
    if (l->is_watched) await(l, REPEAT);
    if (receive(l, 0, ANY_AGE) && !l->is_raw) /* the answer to a greeting is not for the plant */
        memcpy(l->newest, l->values + l->sent_count, l->received_count * sizeof(double));
}

EXPORT bool udp_send_last(Link *l, const double *values) {
    l->sequence++;
    return send_packet(l, LAST, 0, values);
}

EXPORT int udp_Get(Link *l, const uint32_t *references, size_t size, double *values) {
    for (size_t i = 0; i < size; i++) values[i] = l->values[references[i]];
    return FMI_OK;
}

EXPORT int udp_Set(Link *l, const uint32_t *references, size_t size, const double *values) {
    for (size_t i = 0; i < size; i++) l->values[references[i]] = values[i];
    return FMI_OK;
}

/* The ring's counts, in the order of memory that its reader on another thread needs. */
EXPORT int64_t udp_rows_written(Link *l) { return l->rows_written; }
EXPORT void udp_free_rows(Link *l, int64_t read) { l->rows_read = read; }

EXPORT int udp_size(void) { return sizeof(Link) + sizeof(Field); }
