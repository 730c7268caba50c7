<?php
// Drives the extension stomp, which speaks STOMP 1.0 and waits for receipts itself. The protocol is in ../doc.go.

function call(array $request): array
{
    static $stomp, $messages = [];
    ['command' => $command, 'destination' => $destination, 'headers' => $headers] = $request;
    if ($command == 'CONNECT') {
        $stomp = new Stomp("tcp://$destination", $headers['login'], $headers['passcode'], array_diff_key($headers, ['login' => 0, 'passcode' => 0]));
        return [];
    }
    if ($command == 'RECEIVE') {
        $stomp->setReadTimeout((int) $request['seconds'], (int) (fmod($request['seconds'], 1) * 1e6));
        $frame = $stomp->readFrame();
        if (!$frame) {
            return [];
        }
        $messages[] = $frame;
        return ['command' => $frame->command, 'headers' => $frame->headers, 'body' => base64_encode($frame->body ?? '')];
    }
    if ($command == 'DISCONNECT') {
        $stomp = null;
        return [];
    }
    $stomp->setReadTimeout(60);
    $done = match ($command) {
        'SEND' => $stomp->send($destination, base64_decode($request['body']), $headers),
        'SUBSCRIBE', 'UNSUBSCRIBE' => $stomp->$command($destination, $headers),
        'ACK', 'NACK' => $stomp->$command($messages[$request['index']], $headers),
        'BEGIN', 'COMMIT', 'ABORT' => $stomp->$command($headers['transaction'], $headers),
    };
    return $done ? [] : throw new Exception((string) $stomp->error());
}

ini_set('stomp.default_read_timeout_sec', 60);
ini_set('default_socket_timeout', -1);
pcntl_signal(SIGCHLD, SIG_IGN);
$server = stream_socket_server("unix://$argv[1]");
while ($socket = stream_socket_accept($server)) {
    if (pcntl_fork()) {
        fclose($socket);
        continue;
    }
    while ($line = fgets($socket)) {
        try {
            $answer = call(json_decode($line, true));
        } catch (Exception $error) {
            $answer = ['command' => 'ERROR', 'headers' => ['message' => $error->getMessage()]];
        }
        fwrite($socket, json_encode($answer, JSON_FORCE_OBJECT | JSON_INVALID_UTF8_SUBSTITUTE) . "\n");
    }
    exit;
}
