# Drives Net::Stomp, which speaks STOMP 1.0. The protocol is in ../doc.go.
use v5.36;
use IO::Socket::UNIX;
use JSON::PP;
use MIME::Base64;
use Net::Stomp;

my ($stomp, @messages);

sub answer ($frame) {
    die "disconnected\n" unless $frame || $stomp->socket->connected;
    return {} unless $frame;
    push @messages, $frame if $frame->command eq 'MESSAGE';
    my %headers = %{ $frame->headers };
    utf8::decode($_) for values %headers;
    return { command => $frame->command, headers => \%headers, body => encode_base64($frame->body, '') };
}

sub call ($request) {
    my ($command, $destination, $headers) = @$request{qw(command destination headers)};
    utf8::encode($_) for values %$headers;
    if ($command eq 'CONNECT') {
        my ($host, $port) = split /:/, $destination;
        $stomp = Net::Stomp->new({ hostname => $host, port => $port, reconnect_attempts => 1, bufsize => 1 << 20 });
        return answer($stomp->connect($headers));
    }
    return answer($stomp->receive_frame({ timeout => $request->{seconds} })) if $command eq 'RECEIVE';
    $headers->{destination} = $destination if $destination;
    $headers->{bytes_message} = 1 if $request->{kind} eq 'bytes';
    $headers->{body} = decode_base64($request->{body}) if $command eq 'SEND';
    $headers->{frame} = $messages[ $request->{index} ] if $command =~ /ACK$/;
    if ($command =~ /^(BEGIN|COMMIT|ABORT|DISCONNECT)$/) {
        $stomp->send_frame(Net::Stomp::Frame->new({ command => $command, headers => $headers }));
    } else {
        $stomp->${ \lc $command }($headers);
    }
    return {};
}

$SIG{CHLD} = 'IGNORE';
my $server = IO::Socket::UNIX->new(Local => $ARGV[0], Listen => SOMAXCONN) or die "$ARGV[0]: $!";
while (my $socket = $server->accept) {
    next if fork;
    while (my $line = <$socket>) {
        my $answer = eval { call(decode_json($line)) } // { command => 'ERROR', headers => { message => "$@" } };
        say $socket encode_json($answer);
    }
    exit;
}
