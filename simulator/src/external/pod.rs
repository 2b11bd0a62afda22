//! One start of a program, and the thread that serves it. The thread shares the program's network.

use std::{
    env,
    io::{self, PipeReader},
    net::{self, Ipv4Addr},
    os::unix::process::ExitStatusExt,
    pin::pin,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    thread,
    time::Duration,
};

use futures::future::{Either, select};
use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::{TcpListener, unix::pipe},
    sync::{Semaphore, mpsc},
};

use super::{
    External, Network, account,
    group::Group,
    home::{Home, leads_elsewhere},
};
use crate::{
    api::user::account_of,
    calling,
    process::{
        child::{Birth, Child, News, Order, Tell},
        connection,
    },
    serve,
};

/// Starting takes more of the processor than all that follows, so programs take turns at it.
/// A turn lasts until the first request, or this long.
const LONGEST_TURN: Duration = Duration::from_secs(5);
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(thread::available_parallelism().map_or(1, Into::into)));
const LONGEST_LINE: u64 = 4096;

pub(super) struct Pod {
    orders: Option<mpsc::UnboundedSender<Order>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Pod {
    pub(super) fn start(program: External, birth: Birth) -> io::Result<Self> {
        let (orders, inbox) = mpsc::unbounded_channel();
        let thread = thread::Builder::new().spawn(move || {
            let outcome = program.network.enter(&birth.identity).and_then(|()| {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(serve(&program, &birth, inbox))
            });
            outcome.unwrap_or_else(|error| (birth.tell)(News::Broken(error.to_string())));
        })?;
        Ok(Self { orders: Some(orders), thread: Some(thread) })
    }
}

impl Child for Pod {
    fn order(&self, order: Order) {
        self.orders.as_ref().map(|orders| orders.send(order));
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.orders = None;
        self.thread.take().map(thread::JoinHandle::join);
    }
}

async fn serve(
    program: &External,
    birth: &Birth,
    mut orders: mpsc::UnboundedReceiver<Order>,
) -> io::Result<()> {
    let tell = birth.tell.clone();
    // One that has not started can only be told to stop.
    let Either::Left((turn, _)) = select(pin!(TURNS.acquire()), pin!(orders.recv())).await else {
        tell(News::Exited(None));
        return Ok(());
    };
    let turn = Arc::new(Mutex::new(turn.ok()));
    let end_turn = move || drop(turn.lock().unwrap_or_else(PoisonError::into_inner).take());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let namespace =
        birth.user.as_ref().and_then(|it| account_of(it.name())).map_or("default", |it| it.0);
    if program.network == Network::Own {
        // Some containers allow no mounts, and most programs do without.
        account::show_namespace(namespace).ok();
    }
    let home = Home::new(&serve::kubeconfig(listener.local_addr()?.port(), namespace))?;
    let (mut group, output) = launch(program, &home, &birth.identity, namespace)?;
    tell(News::Started);
    let log = tokio::spawn(pass_on(output, tell.clone()));
    let at_the_latest = end_turn.clone();
    tokio::spawn(async move {
        tokio::time::sleep(LONGEST_TURN).await;
        at_the_latest();
    });
    let requests = tell.clone();
    tokio::spawn(serve::answer(
        listener,
        connection(birth.user.clone(), move |request| {
            end_turn();
            requests(News::Request(request));
        }),
    ));
    let status = loop {
        let order = match select(pin!(group.exit()), pin!(orders.recv())).await {
            Either::Left((status, _)) => break Some(status),
            Either::Right((order, _)) => order,
        };
        match order {
            Some(Order::Terminate) => group.terminate(),
            Some(Order::Freeze) => group.signal(Signal::SIGSTOP),
            Some(Order::Thaw) => group.signal(Signal::SIGCONT),
            Some(Order::Call(call)) => drop(tokio::spawn(async move {
                let reply = calling::make(&call.call).await;
                call.reply(reply);
            })),
            None => break None,
        }
    };
    group.kill().await;
    // A process that has left the group could keep the pipe open.
    tokio::time::timeout(Duration::from_millis(100), log).await.ok();
    if let Some(status) = status.transpose()? {
        let how = status.code().map_or_else(
            || format!("signal {}", status.signal().unwrap_or(0)),
            |it| format!("status {it}"),
        );
        tell(News::Exited((!status.success()).then_some(how)));
    }
    Ok(())
}

fn launch(
    program: &External,
    home: &Home,
    identity: &str,
    namespace: &str,
) -> io::Result<(Group, PipeReader)> {
    // They stay bound until all are chosen, so that no two are the same.
    let mut ports = Vec::new();
    let mut fill = |text: &String| -> io::Result<String> {
        let mut text = text.replace("{kubeconfig}", &home.kubeconfig().to_string_lossy());
        while text.contains("{port}") {
            let free = net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            text = text.replacen("{port}", &free.local_addr()?.port().to_string(), 1);
            ports.push(free);
        }
        Ok(text)
    };
    let words: Vec<_> = program.command.iter().map(&mut fill).collect::<Result<_, _>>()?;
    let own: Vec<_> =
        program.env.iter().map(|(name, it)| Ok((name, fill(it)?))).collect::<io::Result<_>>()?;
    drop(ports);
    Group::start(&words, home.path(), |command| {
        let inherited =
            env::vars_os().filter(|(name, _)| !leads_elsewhere(&name.to_string_lossy()));
        command
            .current_dir(&program.folder)
            .env_clear()
            .envs(inherited)
            .env("PYTHONUNBUFFERED", "1");
        command
            .envs([("HOSTNAME", identity), ("POD_NAME", identity), ("POD_NAMESPACE", namespace)])
            .envs(own);
        command.env("HOME", home.path()).env("KUBECONFIG", home.kubeconfig());
    })
}

async fn pass_on(output: PipeReader, tell: Tell) -> io::Result<()> {
    let (mut output, mut line) =
        (BufReader::new(pipe::Receiver::from_owned_fd(output.into())?), Vec::new());
    while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await? > 0 {
        let text = String::from_utf8_lossy(&line);
        tell(News::Log(anstream::adapter::strip_str(text.trim_end()).to_string()));
        line.clear();
    }
    Ok(())
}
