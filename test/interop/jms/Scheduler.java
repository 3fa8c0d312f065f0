import java.time.ZonedDateTime;
import java.time.temporal.ChronoUnit;
import java.util.*;
import javax.jms.*;
import org.apache.activemq.command.ActiveMQTopic;

/** Cron and the scheduler's management topic. A cron job is checked by when it is due, as its next minute is too long to wait for. */
public class Scheduler extends Cases {
    private static final Topic MANAGEMENT = new ActiveMQTopic("ActiveMQ.Scheduler.Management");
    private static final long DAY = 86_400_000;

    @Case void cron_job_is_due_at_the_next_minute_that_matches() throws Exception {
        ZonedDateTime due = ZonedDateTime.now().plusMinutes(20).truncatedTo(ChronoUnit.MINUTES);
        send(queue(), text(id, "AMQ_SCHEDULED_CRON", due.getMinute() + " * * * *"));
        long at = due.toInstant().toEpochMilli();
        eventually("jobs due in that minute", List.of(id), () -> bodies(jobs(at - 1000, at + 59_000)));
        equal("jobs due earlier", List.of(), bodies(jobs(0, at - 1001)));
        expectEmpty(queue());
    }

    @Case void cron_takes_lists_ranges_steps_and_question_marks() throws Exception {
        List<String> entries = List.of("0,30 3 1 1 *", "0 3-5 1 1 *", "*/15 3 1 1 *", "0 3 1 1 ?", "0 3 * 1 0", "0 3 * 1 1-5", "0-30/10 3 1 1 *");
        for (String entry : entries) send(queue(), text(id + entry, "AMQ_SCHEDULED_CRON", entry));
        eventually("jobs", entries.size(), () -> jobs(0, Long.MAX_VALUE / 2).size());
    }

    @Case void cron_step_picks_the_values_that_it_divides() throws Exception {
        ZonedDateTime due = ZonedDateTime.now().plusMinutes(20).truncatedTo(ChronoUnit.MINUTES);
        due = due.plusMinutes(due.getMinute() < 10 ? 10 - due.getMinute() : (10 - due.getMinute() % 10) % 10);
        send(queue(), text(id, "AMQ_SCHEDULED_CRON", due.getMinute() == 0 ? "0/10 * * * *" : due.getMinute() - 5 + "-" + (due.getMinute() + 4) + "/10 * * * *"));
        long at = due.toInstant().toEpochMilli();
        eventually("jobs due in that minute", List.of(id), () -> bodies(jobs(at - 1000, at + 59_000)));
    }

    @Case void job_is_browsed_and_removed_by_its_id() throws Exception {
        send(queue(), text(id + "-a", "AMQ_SCHEDULED_DELAY", DAY), text(id + "-b", "AMQ_SCHEDULED_DELAY", 2 * DAY));
        List<Message> jobs = new ArrayList<>();
        eventually("jobs", List.of(id + "-a", id + "-b"), () -> {
            jobs.clear();
            jobs.addAll(jobs(0, Long.MAX_VALUE / 2));
            return bodies(jobs);
        });
        send(MANAGEMENT, text("", "AMQ_SCHEDULER_ACTION", "REMOVE", "scheduledJobId", jobs.get(0).getStringProperty("scheduledJobId")));
        eventually("jobs", List.of(id + "-b"), () -> bodies(jobs(0, Long.MAX_VALUE / 2)));
    }

    @Case void jobs_are_removed_by_a_range_of_time() throws Exception {
        long now = System.currentTimeMillis();
        for (int days : new int[] {1000, 1002, 1004}) send(queue(), text(id + days, "AMQ_SCHEDULED_DELAY", days * DAY));
        send(MANAGEMENT, request("REMOVEALL", now + 1001 * DAY, now + 1003 * DAY));
        eventually("jobs", List.of(id + 1000, id + 1004), () -> bodies(jobs(now + 999 * DAY, now + 1005 * DAY)));
    }

    @Case void delay_counts_only_if_its_transaction_commits() throws Exception {
        Session session = session(TRANSACTED);
        send(session, queue(), text("rolled back", "AMQ_SCHEDULED_DELAY", 100L));
        session.rollback();
        send(session, queue(), text("committed", "AMQ_SCHEDULED_DELAY", 100L));
        session.commit();
        expectQueued(queue(), "committed");
    }

    @Case void time_to_live_starts_when_the_message_is_due() throws Exception {
        Message sent = text("delayed", "AMQ_SCHEDULED_DELAY", 2000L);
        sendWith(queue(), sent, DeliveryMode.PERSISTENT, 4, DAY);
        long later = expect(consumer(queue()), "delayed").get(0).getJMSExpiration() - sent.getJMSExpiration();
        check("an expiration later by about the delay", later >= 1000, later);
    }

    private static Message request(String action, long from, long to) throws JMSException {
        return text("", "AMQ_SCHEDULER_ACTION", action, "ACTION_START_TIME", "" + from, "ACTION_END_TIME", "" + to);
    }

    /** The case's own jobs that are due in a range of time. Nothing marks the end of the answer. */
    private List<Message> jobs(long from, long to) throws JMSException {
        Session session = session(AUTO);
        Destination replies = session.createTemporaryQueue();
        MessageConsumer consumer = session.createConsumer(replies);
        Message request = request("BROWSE", from, to);
        request.setJMSReplyTo(replies);
        send(session, MANAGEMENT, request);
        List<Message> jobs = new ArrayList<>();
        for (Message job; (job = consumer.receive(QUIET_MS)) != null; ) {
            if (String.valueOf(body(job)).startsWith(id)) jobs.add(job);
        }
        return jobs;
    }
}
