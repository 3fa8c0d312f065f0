package loadgen;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.Map;

/**
 * One client that takes orders on standard input, so that the caller can alternate between running brokers in short
 * rounds. The JVM stays warm, and each broker's connections stay open between its rounds. README.md has the orders.
 */
public final class Rounds {
    private static final long LIMIT_SECONDS = 120;

    public static void main(String[] argv) throws Exception {
        Run.begin("rounds", LIMIT_SECONDS);
        Map<String, Traffic> open = new HashMap<>();
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            Run.quietPhase("waiting for an order", Integer.MAX_VALUE);
            String order = orders.readLine();
            if (order == null) System.exit(0);
            String[] words = order.split(" ");
            if (words.length == 4 && words[0].equals("round")) {
                long millis = Long.parseLong(words[3]);
                Run.quietPhase(order, millis / 1000 + LIMIT_SECONDS);
                String key = words[1] + " " + words[2];
                if (!open.containsKey(key)) open.put(key, connect(words[1], Integer.parseInt(words[2])));
                round(open.get(key), millis);
            } else if (words.length == 3 && words[0].equals("finish") && open.containsKey(words[1] + " " + words[2])) {
                Run.quietPhase(order, LIMIT_SECONDS);
                Traffic traffic = open.remove(words[1] + " " + words[2]);
                traffic.finish();
                Traffic.reportFaults(traffic);
            } else {
                Run.fail("cannot carry out \"" + order + "\"");
            }
            System.out.println("done");
        }
    }

    private static Traffic connect(String workload, int port) throws Exception {
        Traffic.Shape shape = Traffic.Shape.named(workload);
        Traffic traffic = new Traffic(new Endpoint(port, ""), "load." + workload, shape, false);
        traffic.startConsumers(shape.batch());
        traffic.connectProducers();
        return traffic;
    }

    /** A round lasts from the first send to the last delivery, so it starts and ends with nothing under way. */
    private static void round(Traffic traffic, long millis) throws Exception {
        Histogram send = traffic.latency = new Histogram();
        Histogram delivery = traffic.deliveryLatency = new Histogram();
        long before = traffic.sent();
        long began = System.nanoTime();
        traffic.resumeProducers(Traffic.UNLIMITED);
        Thread.sleep(millis);
        traffic.pauseProducers();
        if (!traffic.awaitDeliveries()) Run.fail("confirmed messages have not arrived");
        long messages = traffic.sent() - before;
        if (messages == 0) Run.fail("nothing was sent: make the round longer");
        Run.figure("messages", messages);
        Run.figure("msgs_per_s", messages * 1e9 / (traffic.lastDelivery - began));
        send.report("");
        delivery.report("delivery_");
    }
}
