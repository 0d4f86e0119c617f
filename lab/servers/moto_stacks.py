"""Has moto's CloudFormation deploy a whole stack: in order, with the types that it skips, and with custom resources.

What would run or trigger a function is only recorded here. A runner, `lab/stack/runner.ts`, is told of it and plays it.
"""

import io
import json
import os
import traceback
import urllib.request
import uuid
import zipfile

from moto.cloudformation import models, parsing
from moto.cloudformation.exceptions import CloudFormationError, ValidationError
from moto.s3.models import s3_backends

RECORDED = ("Custom::", "AWS::Lambda::", "AWS::Events::", "AWS::Scheduler::", "AWS::ApiGatewayV2::", "AWS::CloudWatch::")
RECORDED += ("AWS::Logs::", "AWS::IAM::Policy", "AWS::IAM::ManagedPolicy", "AWS::SQS::QueuePolicy", "AWS::SNS::TopicPolicy")
KEPT = ("Retain", "RetainExceptOnCreate")
runner = {}
turn = None
moto_class_of = parsing.resource_class_from_type
moto_describe = models.CloudFormationBackend.describe_change_set


def tell(body):
    """Out of turn, since the functions that it starts call moto."""
    if not runner:
        return {"Status": "FAILED", "Reason": "nothing runs functions in this lab. Start it with --stack."}
    request = urllib.request.Request(runner["url"], json.dumps(body).encode())
    turn.release()
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)
    finally:
        turn.acquire()


class Recorded:
    def __init__(self, name):
        self.physical_resource_id = name

    @staticmethod
    def has_cfn_attr(_attribute):
        return True

    def get_cfn_attribute(self, attribute):
        if attribute == "ApiEndpoint":
            return runner["api"]
        return f"arn:aws:lambda:us-east-1:123456789012:function:{self.physical_resource_id}"


def mentions(value):
    if isinstance(value, list):
        return [name for item in value for name in mentions(item)]
    if not isinstance(value, dict):
        return []
    own = [value["Ref"]] if "Ref" in value else value.get("Fn::GetAtt", [])[:1]
    return own + mentions(list(value.values()))


def in_order(resources):
    order = {}

    def add(name):
        if name in resources and name not in order:
            after = resources[name].get("DependsOn", [])
            for other in ([after] if isinstance(after, str) else after) + mentions(resources[name]):
                add(other)
            order[name] = None

    for name in resources:
        add(name)
    return list(order)


def unpack(stack, code):
    folder = os.path.join(runner["folder"], code["S3Key"])
    if not os.path.exists(folder):
        archive = s3_backends[stack._account_id]["aws"].get_object(code["S3Bucket"], code["S3Key"])
        zipfile.ZipFile(io.BytesIO(archive.value)).extractall(folder)
    return folder


def as_text(value):
    """CloudFormation hands a custom resource every scalar as text."""
    if isinstance(value, dict):
        return {key: as_text(item) for key, item in value.items()}
    return value if isinstance(value, str) else json.dumps(value)


def call(stack, action, name, resource, **more):
    event = {
        "RequestType": action,
        "StackId": stack.stack_id,
        "RequestId": str(uuid.uuid4()),
        "LogicalResourceId": name,
        "ResourceType": resource["Type"],
        "ResourceProperties": as_text(resource["Properties"]),
    }
    reply = tell({"stack": stack.stack_id, "resources": stack.deployed, "event": {**event, **more}})
    if reply["Status"] != "SUCCESS":
        raise ValidationError(message=f"{name} failed: {reply.get('Reason')}")
    return reply["PhysicalResourceId"]


def put(stack, name, declared):
    if "Condition" in declared and not stack.lazy_condition_map[declared["Condition"]]:
        return
    kind, earlier = declared["Type"], stack.deployed.get(name)
    resource = {**declared, "Properties": parsing.clean_json(declared.get("Properties", {}), stack)}
    if earlier and earlier["Properties"] == resource["Properties"]:
        return
    if kind.startswith("Custom::"):
        before = earlier and {"PhysicalResourceId": earlier["id"], "OldResourceProperties": as_text(earlier["Properties"])}
        made = Recorded(call(stack, "Update" if earlier else "Create", name, resource, **(before or {})))
    elif kind.startswith(RECORDED) or not moto_class_of(kind):
        made = Recorded(earlier["id"] if earlier else f"{name}-{uuid.uuid4().hex[:8]}")
    elif earlier:
        made = parsing.parse_and_update_resource(name, declared, stack, stack._account_id, stack._region_name) or stack[name]
    else:
        made = stack[name]
    if isinstance(made, Recorded):
        made.cf_resource_type, made.logical_resource_id = kind, name
    if kind == "AWS::Lambda::Function" and runner:
        resource["folder"] = unpack(stack, resource["Properties"]["Code"])
    stack._parsed_resources[name] = made
    stack.deployed[name] = {**resource, "id": getattr(made, "physical_resource_id", name)}


def remove(stack, names, kept):
    for name in reversed(names):
        resource, made = stack.deployed[name], stack._parsed_resources.pop(name)
        if resource["Type"].startswith("Custom::"):
            call(stack, "Delete", name, resource, PhysicalResourceId=resource["id"])
        del stack.deployed[name]
        if resource["Type"] == "AWS::Lambda::EventSourceMapping":
            tell({"stack": stack.stack_id, "resources": stack.deployed})
        if not isinstance(made, Recorded) and resource.get("DeletionPolicy") not in kept:
            stack._delete_resource(made, resource)


def bring_to(stack, template, kept=KEPT):
    stack._template, stack._resource_json_map = template, template.get("Resources", {})
    stack.load_mapping()
    # For a parameter from SSM that keeps its previous value, moto would look up that value as a name.
    declared = template.get("Parameters", {})
    given = stack.input_parameters.items()
    stack.input_parameters = {name: value for name, value in given if "::SSM::" not in declared.get(name, {}).get("Type", "")}
    stack.load_parameters()
    stack.load_conditions()
    for name in in_order(stack._resource_json_map):
        put(stack, name, stack._resource_json_map[name])
    remove(stack, [name for name in stack.deployed if name not in stack._resource_json_map], kept)
    tell({"stack": stack.stack_id, "resources": stack.deployed})


def update(stack, template, parameters=None):
    earlier = stack._template if stack.__dict__.setdefault("deployed", {}) else {}
    stack.input_parameters = parameters or stack.input_parameters
    try:
        bring_to(stack, template)
    except Exception as error:
        reason = error.message if isinstance(error, ValidationError) else traceback.format_exc()
        print(reason, flush=True)
        bring_to(stack, earlier, kept=("Retain",))
        raise ValidationError(message=reason) from None
    return True


def apply(change_set):
    """moto's own leaves the outputs as they were."""
    stack = change_set.stack
    update(stack.resource_map, change_set.template_dict, change_set.parameters)
    stack.template_dict, stack.parameters = change_set.template_dict, change_set.parameters
    stack.output_map = stack._create_output_map()


class ChangeSetNotFound(CloudFormationError):
    # moto finds the service by this.
    __module__ = CloudFormationError.__module__
    code = "ChangeSetNotFound"


def describe_change_set(backend, change_set_name):
    try:
        return moto_describe(backend, change_set_name)
    except ValidationError:
        raise ChangeSetNotFound(f"ChangeSet [{change_set_name}] does not exist") from None


def delete_change_set(backend, change_set_name):
    """The CDK gives each the same name, and moto would delete some other stack's."""
    kept = backend.change_sets.items()
    backend.change_sets = {key: each for key, each in kept if change_set_name not in (key, each.change_set_name)}


def install(lock):
    global turn
    turn = lock
    parsing.resource_class_from_type = lambda kind: Recorded if kind.startswith(RECORDED) else moto_class_of(kind)
    models.ChangeSet.apply = apply
    models.CloudFormationBackend.describe_change_set = describe_change_set
    models.CloudFormationBackend.delete_change_set = delete_change_set
    parsing.ResourceMap.create = parsing.ResourceMap.update = update
    parsing.ResourceMap.delete = lambda stack: update(stack, {})
