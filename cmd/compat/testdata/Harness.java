package compat;

import java.lang.annotation.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicBoolean;

/** Runs a class's scenarios side by side, and prints a verdict for each. */
final class Harness {
    @Retention(RetentionPolicy.RUNTIME)
    @interface Scenario {}

    static final class Skip extends RuntimeException {
        Skip(String why) { super(why); }
    }

    static String nameServer;
    /** Whether the broker is RocketMQ itself. */
    static boolean original;

    static void configure(String[] args) {
        nameServer = args[0];
        original = Boolean.parseBoolean(args[1]);
    }

    /** Gives each scenario an instance of its own, and ends the JVM. */
    static void run(Class<? extends AutoCloseable> scenarios) throws InterruptedException {
        ExecutorService pool = Executors.newFixedThreadPool(6);
        AtomicBoolean failed = new AtomicBoolean();
        for (Method method : scenarios.getDeclaredMethods()) {
            if (method.isAnnotationPresent(Scenario.class)) {
                pool.execute(() -> {
                    try (AutoCloseable instance = scenarios.getDeclaredConstructor().newInstance()) {
                        method.invoke(instance);
                        System.out.println("PASS " + method.getName());
                    } catch (Throwable thrown) {
                        Throwable cause = thrown instanceof InvocationTargetException ? thrown.getCause() : thrown;
                        boolean skipped = cause instanceof Skip;
                        System.out.println((skipped ? "SKIP " : "FAIL ") + method.getName() + " " + cause.toString().replace('\n', ' '));
                        if (!skipped) {
                            failed.set(true);
                            cause.printStackTrace();
                        }
                    }
                });
            }
        }
        pool.shutdown();
        System.exit(pool.awaitTermination(8, TimeUnit.MINUTES) && !failed.get() ? 0 : 1);
    }

    static String unique(String prefix) {
        return prefix + "-" + UUID.randomUUID().toString().substring(0, 8);
    }

    static void equal(Object wanted, Object got) {
        if (!Objects.equals(wanted, got)) throw new AssertionError("got " + got + ", want " + wanted);
    }

    static void require(boolean holds, String claim) {
        if (!holds) throw new AssertionError("it is not so that " + claim);
    }

    static void eventually(String what, Callable<Boolean> holds) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(75);
        while (!holds.call()) {
            if (System.nanoTime() > deadline) throw new AssertionError("gave up waiting until " + what);
            Thread.sleep(50);
        }
    }

    static List<String> numbered(String prefix, int count) {
        List<String> bodies = new ArrayList<>();
        for (int i = 0; i < count; i++) bodies.add(String.format("%s%03d", prefix, i));
        return bodies;
    }
}
