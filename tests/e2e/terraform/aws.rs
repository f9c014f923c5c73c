//! The aws plugin against moto. Its start is slow, so the scenarios share one bridge.

use serde_json::{Value, json};
use windlass_devkit::{Moto, Signal};

use super::bridge::{Bridge, Setup, Trail};
use crate::support::{Namespace, World, ensure, eventually, tests};

tests![; large: initial_capacity_a_respaced_policy_and_a_stopped_create];

struct Aws<'a> {
    world: &'a World,
    moto: &'a Moto,
    bridge: Bridge,
}

async fn initial_capacity_a_respaced_policy_and_a_stopped_create(world: &World) {
    let moto = Moto::start(&world.scratch().join("moto")).await.unwrap();
    let setup = Setup {
        kinds: &["DynamodbTable", "IamRole", "SqsQueue"],
        flags: &["--drain-timeout", "1s"],
        moto: Some(&moto),
        ..Setup::default()
    };
    let bridge = Bridge::start_with(world, "aws", setup).await;
    let aws = Aws {
        world,
        moto: &moto,
        bridge,
    };
    tokio::join!(
        aws.capacity_changed_outside_survives_an_edit(),
        aws.a_policy_in_another_spelling_is_never_updated(),
    );
    aws.a_create_that_is_stopped_keeps_its_resource().await;
}

impl Aws<'_> {
    async fn namespace(&self) -> Namespace {
        let namespace = self.world.namespace().await;
        self.bridge.configure_aws(&namespace, self.moto).await;
        namespace
    }

    /// A request from outside windlass. moto tells the service from the credential's scope.
    fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let scope = format!("outside/20260101/{}/{service}/aws4_request", Moto::REGION);
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client.post(self.moto.url()).header(
            "Authorization",
            format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"),
        )
    }

    async fn call(&self, service: &str, target: &str, body: Value) -> Value {
        let request = self.request(service).header("X-Amz-Target", target);
        let request = request.header("Content-Type", "application/x-amz-json-1.0");
        let answer = request.body(body.to_string()).send().await.unwrap();
        answer.error_for_status().unwrap().json().await.unwrap()
    }

    async fn capacity_changed_outside_survives_an_edit(&self) {
        let dynamodb = async |action: &str, body| {
            self.call("dynamodb", &format!("DynamoDB_20120810.{action}"), body)
                .await
        };
        let capacity = async || {
            let table = dynamodb("DescribeTable", json!({"TableName": "orders"})).await;
            table["Table"]["ProvisionedThroughput"]["ReadCapacityUnits"].clone()
        };
        let namespace = self.namespace().await;
        let spec = json!({
            "forProvider": {
                "name": "orders",
                "hashKey": "id",
                "attribute": [{"name": "id", "type": "S"}],
                "tags": {"cost_center": "a"},
            },
            "initProvider": {"readCapacity": 5, "writeCapacity": 5},
        });
        let table = self
            .bridge
            .apply(&namespace, "DynamodbTable", "t", spec)
            .await;
        let ready = table.ready().await;
        assert_eq!(ready["status"]["externalName"], "orders");
        assert_eq!(capacity().await, 5);

        let scaled = json!({"ReadCapacityUnits": 40, "WriteCapacityUnits": 5});
        dynamodb(
            "UpdateTable",
            json!({"TableName": "orders", "ProvisionedThroughput": scaled}),
        )
        .await;
        // moto appends a tag that it is sent again, so the edit swaps one for another.
        table
            .set(json!({"tags": {"cost_center": null, "team_name": "b"}}))
            .await;
        let edited = table.ready().await;
        let arn = &edited["status"]["atProvider"]["arn"];
        let tags = dynamodb("ListTagsOfResource", json!({"ResourceArn": arn})).await;
        assert_eq!(tags["Tags"], json!([{"Key": "team_name", "Value": "b"}]));
        assert_eq!(capacity().await, 40);
        assert_eq!(edited["status"]["atProvider"]["readCapacity"], 40);
    }

    async fn a_policy_in_another_spelling_is_never_updated(&self) {
        let namespace = self.namespace().await;
        let mut trail = Trail::follow(self.world, &namespace);
        let written = r#"{ "Statement" : [ {
            "Principal": {"Service": ["ec2.amazonaws.com"]},   "Effect": "Allow",
            "Action": ["sts:AssumeRole"] } ],
          "Version": "2012-10-17" }"#;
        let spec = json!({"forProvider": {"name": "app", "assumeRolePolicy": written}});
        let role = self.bridge.apply(&namespace, "IamRole", "r", spec).await;
        role.ready().await;

        let returned = json!({"Version": "2012-10-17", "Statement": [
            {"Action": "sts:AssumeRole", "Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}},
        ]});
        let document = format!("{returned:#}");
        let form = [
            ("Action", "UpdateAssumeRolePolicy"),
            ("RoleName", "app"),
            ("PolicyDocument", &document),
        ];
        let answer = self.request("iam").form(&form).send().await.unwrap();
        answer.error_for_status().unwrap();

        for _ in 0..3 {
            trail.observe_again(&role).await;
            role.ready().await;
        }
        assert_eq!(trail.count("sending create"), 1);
        assert_eq!(trail.count("sending update"), 0);
    }

    /// The plugin makes a queue, and then watches it for some 25 s.
    async fn a_create_that_is_stopped_keeps_its_resource(&self) {
        let namespace = self.namespace().await;
        let queues = async || {
            let listed = self.call("sqs", "AmazonSQS.ListQueues", json!({})).await;
            listed["QueueUrls"].as_array().cloned().unwrap_or_default()
        };
        let queue = self
            .bridge
            .apply(&namespace, "SqsQueue", "q", json!({}))
            .await;
        eventually(async || ensure(!queues().await.is_empty(), "no queue")).await;
        self.bridge.process.signal(Signal::SIGTERM);
        assert!(self.bridge.process.wait().await.unwrap().success());
        self.bridge.process.start().unwrap();

        queue
            .condition_saying("Stalled=True/AwaitingApproval", "tainted")
            .await;
        let status = &queue.get().await["status"];
        assert_eq!(status["plan"]["action"], "Replace");
        assert_eq!(queues().await, [status["externalName"].clone()]);
    }
}
