import java.io.DataInputStream;
import java.net.Socket;
import java.util.Collections;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/**
 * Pooled.java PORT REQUESTS subprocess|virtual: sends PING to Redis on a pool of sockets. It either starts a subprocess
 * early on, or gives each request a virtual thread.
 */
public class Pooled {
    static final int SOCKETS = 4, EARLY = 1000;
    static final BlockingQueue<Socket> pool = new ArrayBlockingQueue<>(SOCKETS);

    static Void ping() throws Exception {
        Socket socket = pool.take();
        byte[] answer = new byte["+PONG\r\n".length()];
        socket.getOutputStream().write("PING\r\n".getBytes());
        new DataInputStream(socket.getInputStream()).readFully(answer);
        if (!new String(answer).equals("+PONG\r\n"))
            Runtime.getRuntime().halt(1);
        pool.put(socket);
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        int requests = Integer.parseInt(arguments[1]);
        Callable<Boolean> connect = () -> pool.add(new Socket("127.0.0.1", Integer.parseInt(arguments[0])));
        if (arguments[2].equals("virtual")) {
            // By reflection, so that this also compiles before Java 21.
            var threads = (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
            threads.invokeAll(Collections.nCopies(SOCKETS, connect));
            for (var request : threads.invokeAll(Collections.nCopies(requests, Pooled::ping)))
                request.get();
            return;
        }
        for (int i = 0; i < SOCKETS; i++)
            connect.call();
        Process sleeper = null;
        for (int i = 0; i < requests; i++) {
            if (i == EARLY)
                sleeper = new ProcessBuilder("sleep", "100").start();
            ping();
        }
        sleeper.destroy();
    }
}
