#[tokio::main(flavor = "current_thread")]
async fn main() {
    let s = reconvoy_sim::Cluster::new().listen(18080).await.unwrap();
    s.run().await.unwrap();
}
