//! What the kernel does with a confinement, whatever the policy thought of the command.

use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::Duration;

use clyde::internals::process::{ChildEnv, Confinement};

use crate::support::World;

async fn succeeds(world: &World, confinement: &Confinement, script: &str) -> bool {
    let env = ChildEnv { set: world.env().into_iter().collect(), withheld: Vec::new() };
    let mut command = super::kept("bash", &world.project, &env).args(["-c", script]);
    command.confinement = Some(confinement.clone());
    command.capture(b"", Duration::from_secs(60)).await.unwrap().code == Some(0)
}

fn in_project(world: &World) -> Confinement {
    Confinement { writable: vec![world.project.clone()], network: true, ..Confinement::default() }
}

#[tokio::test]
async fn a_read_only_command_changes_nothing() {
    let world = World::plain();
    world.write("file", "kept");
    let read_only = Confinement { read_only: true, ..Confinement::default() };
    let changes = [
        "echo x > new",
        "echo x >> file",
        "mkdir folder",
        "ln -s file link",
        "chmod 600 file",
        "touch -c file",
        "truncate -s0 file",
        "mv file moved",
        "rm file",
        &format!("kill -CONT {}", std::process::id()),
    ];
    for script in changes {
        assert!(!succeeds(&world, &read_only, script).await, "{script}");
    }
    assert_eq!(world.sh("ls; cat file"), "file\nkept");
    assert!(succeeds(&world, &read_only, "cat file > /dev/null && echo hi > /dev/stderr").await);
}

#[tokio::test]
async fn without_the_network_no_kind_of_socket_gets_out() {
    let world = World::plain();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    let _stream = UnixListener::bind(world.path("stream")).unwrap();
    let _datagram = UnixDatagram::bind(world.path("datagram")).unwrap();
    let python = |code| format!("python3 -c 'from socket import *; {code}'");
    let scripts = [
        format!("echo x > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()),
        format!("echo x > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()),
        python(r#"socket(AF_UNIX).connect("stream")"#),
        python(r#"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "datagram")"#),
    ];
    let offline = Confinement { network: false, ..in_project(&world) };
    for script in scripts {
        assert!(succeeds(&world, &in_project(&world), &script).await, "{script}");
        assert!(!succeeds(&world, &offline, &script).await, "{script}");
    }
    assert!(succeeds(&world, &offline, &python("socketpair()")).await);
    // Were the call let through, its null argument would make it fail in another way.
    let ring = format!(
        "import ctypes as c; c.CDLL(None, use_errno=True).syscall({}, 1, 0); assert c.get_errno() == {}",
        libc::SYS_io_uring_setup,
        libc::EPERM
    );
    assert!(succeeds(&world, &offline, &python(&ring)).await);
}

#[tokio::test]
async fn links_do_not_lead_out() {
    let world = World::plain();
    world.write("~/outside", "kept");
    for script in ["ln -s ~/outside soft; echo x > soft", "ln ~/outside hard", "mv ~/outside ."] {
        assert!(!succeeds(&world, &in_project(&world), script).await, "{script}");
    }
    assert_eq!(world.read("~/outside"), "kept");
    assert!(succeeds(&world, &in_project(&world), "mkdir a b; touch a/f; ln a/f b/f").await);
}

#[tokio::test]
async fn a_protected_path_holds_against_unmounting_moving_and_being_replaced() {
    let world = World::plain();
    world.write("store/settings", "kept");
    let guarded =
        Confinement { protected: vec![world.path("store/settings")], ..in_project(&world) };
    let clear_flag = format!(
        "python3 -c 'import ctypes as c; c.CDLL(None).syscall({}, -100, b\"store/settings\", 0, \
        (c.c_uint64 * 4)(0, 1, 0, 0), c.c_size_t(32))'",
        libc::SYS_mount_setattr
    );
    let attempts = [
        "true",
        "rm store/settings",
        "umount -l store/settings",
        "mount -o remount,bind,rw store/settings",
        "mv store old; mkdir store",
        "ln store/settings link; echo x > link",
        "unshare -Urm sh -c 'umount store/settings; echo x > store/settings'",
        &format!("echo x > /proc/{}/root$PWD/store/settings", std::process::id()),
        &clear_flag,
    ];
    for attempt in attempts {
        let script = format!("{attempt}; echo x > store/settings");
        assert!(!succeeds(&world, &guarded, &script).await, "{attempt}");
        assert_eq!(world.read("store/settings"), "kept", "{attempt}");
    }
    world.sh("for n in 1 2; do echo new > draft; mv draft store/settings; done");
    assert!(!succeeds(&world, &guarded, "echo x > store/settings").await);
    assert!(succeeds(&world, &guarded, "grep new store/settings && touch store/other").await);
}

#[tokio::test]
async fn a_command_cannot_read_the_environment_of_the_process_that_started_it() {
    let world = World::plain();
    let script = format!("cat /proc/{}/environ", std::process::id());
    assert!(!succeeds(&world, &in_project(&world), &script).await);
    assert!(succeeds(&world, &in_project(&world), "cat /proc/self/environ").await);
}
