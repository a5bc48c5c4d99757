/* The jobs that exist. */
#ifndef BURSAR_JOBS_H
#define BURSAR_JOBS_H

enum bursar_phase { BURSAR_PENDING, BURSAR_BOOTING, BURSAR_RUNNING, BURSAR_SUSPENDED, BURSAR_RESIZING, BURSAR_ENDED, BURSAR_NEVER_RAN };

enum bursar_hold { BURSAR_NOT_HELD, BURSAR_HELD_BY_USER, BURSAR_HELD_BY_ADMIN, BURSAR_HELD_AT_SUBMISSION };

/* Enough to tell whether a job has changed. */
struct bursar_glimpse {
	uint32_t id;
	uint32_t fingerprint;
	uint32_t array_tasks;
};

struct bursar_job {
	struct bursar_glimpse glimpse;
	enum bursar_phase phase;
	enum bursar_hold hold;
	char label_mark; /* '_' for an array's task, '+' for a component, else 0 */
	uint32_t label_whole, label_part;
	uint32_t leader; /* the first component of a heterogeneous job, else 0 */
	int64_t submitted, started, resized, ended;
	uint64_t seconds;
	uint32_t site_factor;
	bool backfilled, requeued;
	const char *state, *allocation, *reason;
	struct bursar_request request;
};

struct bursar_factor {
	uint32_t id, factor;
};

/* Jobs, under the job lock. Those that change a job need it for writing. */
int64_t bursar_jobs_changed(void);
size_t bursar_job_count(void);
size_t bursar_glimpses(struct bursar_glimpse *list, size_t room);
struct bursar_record *bursar_find_job(uint32_t id);
void bursar_read_job(const struct bursar_record *from, bool is_ending, int64_t now, struct bursar_job *job);
void bursar_park(struct bursar_record *job, const char *reason);
void bursar_release(struct bursar_record *job);
void bursar_hand_over(struct bursar_record *job);
void bursar_set_site_factor(struct bursar_record *job, uint32_t factor);
/* These two pass over a job that is gone, is held, or has a priority that an admin set. */
void bursar_set_site_factors(const struct bursar_factor *list, size_t count);
void bursar_reprioritize(uint32_t id, uint32_t factor);

#endif
