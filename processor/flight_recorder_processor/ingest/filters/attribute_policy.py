"""The allow-list: what may be kept of an attribute, by its key. Text under any other key is content."""

import re
from enum import Enum, auto

from flight_recorder_proto.vocabulary import attributes


class Policy(Enum):
    METADATA = auto()
    """Kept, with secrets and e-mail addresses masked."""
    WORD = auto()
    """Kept only if it is one word: some emitters put a whole message where a type belongs."""
    LABEL = auto()
    """Kept as a span's name is: some emitters put a statement or a prompt where a name belongs."""
    PATH = auto()
    """A path or a URI. It loses secrets, but may look like an address."""
    URL = auto()
    """It loses secrets, e-mail addresses, query values and its fragment."""
    QUERY = auto()
    PERSON = auto()
    PRINCIPAL = auto()
    SESSION = auto()
    """Kept as a keyed digest."""
    UNKNOWN = auto()
    """A number or a boolean is kept, and anything else is content."""
    CONTENT = auto()
    DROPPED = auto()


def _keys(text: str) -> list[str]:
    """`a.{b,c}` stands for `a.b` and `a.c`."""
    keys = []
    for word in text.split():
        prefix, _, endings = word.partition("{")
        keys += [prefix + ending for ending in endings.removesuffix("}").split(",")]
    return keys


_SERVICES = """
service.{name,namespace,version,instance.id,peer.name} peer.service deployment.{environment,environment.name}
telemetry.{sdk.name,sdk.language,sdk.version,distro.name,distro.version,auto.version}
otel.{scope.name,scope.version,library.name,library.version,status_code,component.name,component.type}
host.{name,id,arch,type} os.{type,name,version} container.{id,name,runtime,image.name,image.tag,image.tags}
cloud.{provider,platform,region,availability_zone,account.id,resource_id}
k8s.{cluster.name,namespace.name,node.name,pod.name,pod.uid,container.name,deployment.name,job.name}
k8s.{replicaset.name,statefulset.name,daemonset.name,cronjob.name} thread.name
faas.{name,version,instance,trigger,invocation_id} process.{executable.name,runtime.name,runtime.version}
code.{function,function.name,namespace} vcs.{ref.head.name,ref.head.revision} openinference.project.name
"""
_PROTOCOLS = """
http.{method,request.method,request.method_original,scheme,flavor,host,server_name,user_agent,status_code}
http.response.status_code url.{scheme,domain} user_agent.{original,name,version} server.address
network.{protocol.name,protocol.version,transport,type,peer.address,local.address}
net.{peer.name,host.name,transport,protocol.name,protocol.version,sock.peer.addr}
db.{system,system.name,name,namespace,collection.name,sql.table}
db.{response.status_code,stored_procedure.name,mongodb.collection}
rpc.{system,system.name,service,method,response.status_code,message.type}
jsonrpc.{protocol.version,request.id}
messaging.{system,operation,operation.name,operation.type,destination.name,consumer.group.name,message.id}
graphql.operation.{name,type} mcp.{method.name,protocol.version} event.{timestamp,kind}
"""
_AGENTS = """
gen_ai.{system,provider.name,operation.name,output.type,request.model,response.model,response.id}
gen_ai.{request.encoding_formats,agent.name,agent.id,agent.version,agent.call.id,workflow.name,prompt.name}
gen_ai.{tool.name,tool.type,tool.call.id,data_source.id,memory.store.id,memory.record.id,evaluation.name}
gen_ai.task.{id,kind,parent.id} gen_ai.event.{start_time,end_time} event_loop.{cycle_id,parent_cycle_id}
openai.{api.type,request.service_tier,response.service_tier,response.system_fingerprint}
openinference.span.kind llm.{model_name,provider,system,request.type} embedding.model_name reranker.model_name
tool.{name,id} tool_call.id agent.name graph.node.{id,name,parent_id} input.mime_type output.mime_type
traceloop.{span.kind,workflow.name} model_name agent_name
ai.{operationId,model.id,model.provider,response.id,response.model,response.timestamp,telemetry.functionId}
ai.toolCall.{name,id} gcp.vertex.agent.{event_id,invocation_id}
langsmith.span.kind langfuse.observation.{type,level,model.name} logfire.span_type
"""
_WORDS = """
error.type exception.type gen_ai.{response.finish_reasons,tool.status,task.status} llm.finish_reason
ai.response.finishReason role llm.{input_messages.N.message.role,output_messages.N.message.role}
llm.output_messages.N.message.tool_calls.N.tool_call.{id,function.name} retrieval.documents.N.document.id
gen_ai.{prompt.N.role,completion.N.role,completion.N.finish_reason}
tool_name tool_use_id call_id model success decision decision_source decision_type terminal.type app.version
function_name
duration_ms input_tokens output_tokens cache_read_tokens cache_creation_tokens cost_usd prompt_length
"""
_LABELS = """
db.{operation,operation.name,query.summary} event.name gen_ai.task.name traceloop.entity.{name,path}
operation.name resource.name url.template http.route
"""
_PATHS = """
code.{filepath,file.path} file.{path,name} process.executable.path mcp.resource.uri vcs.repository.url.full
"""
_URLS = "url.{full,path} http.{url,target}"
_CONTENT = """
gen_ai.tool.call.{arguments,result} gen_ai.{input.messages,output.messages,system_instructions}
gen_ai.{prompt,completion,retrieval.query.text,memory.query.text,task.input,task.output}
input.value output.value traceloop.entity.{input,output} tool_arguments tool_response final_result
gcp.vertex.agent.{tool_call_args,tool_response} ai.toolCall.{args,result,input,output}
langfuse.observation.{input,output}
input tool_input tool_parameters arguments output result prompt content message exception.message
"""

# In each list, a later key wins over an earlier one when a span has both.
PERSON_KEYS = (
    *_keys("user.{name,account_uuid,account_id} ai.telemetry.metadata.userId langsmith.metadata.user_id"),
    *_keys("traceloop.association.properties.user_id user.email enduser.id user.id"),
    attributes.ON_BEHALF_OF,
)
CONVERSATION_KEYS = (
    *_keys("traceloop.association.properties.{thread_id,session_id} ai.telemetry.metadata.sessionId"),
    *_keys("langsmith.metadata.{conversation_id,session_id,thread_id}"),
    *_keys("gcp.vertex.agent.session_id conversation.id session.id gen_ai.conversation.id"),
)

_OWN_METADATA = (
    *(attributes.RUN, attributes.PARENT_RUN, attributes.LEASE, attributes.PURPOSE, attributes.READ_MANIFEST),
    *(attributes.EFFECT, attributes.TAINT_EXTERNAL, attributes.TAINT_SENSITIVITY, attributes.FACTS),
)
_POLICIES = {
    **dict.fromkeys([*_keys(_SERVICES + _PROTOCOLS + _AGENTS), *_OWN_METADATA], Policy.METADATA),
    **dict.fromkeys(_keys(_WORDS), Policy.WORD),
    **dict.fromkeys(_keys(_LABELS), Policy.LABEL),
    **dict.fromkeys(_keys(_PATHS), Policy.PATH),
    **dict.fromkeys(_keys(_URLS), Policy.URL),
    **dict.fromkeys(_keys(_CONTENT), Policy.CONTENT),
    **dict.fromkeys(PERSON_KEYS, Policy.PERSON),
    **dict.fromkeys([*CONVERSATION_KEYS, "mcp.session.id", "session.previous_id"], Policy.SESSION),
    # Only a recorder may say where a span is in its log.
    **dict.fromkeys([attributes.SEQ, attributes.HASH, attributes.PREV_HASH, attributes.LOG], Policy.DROPPED),
    "url.query": Policy.QUERY,
    attributes.PRINCIPAL: Policy.PRINCIPAL,
}

_INDEX = re.compile(r"(?<=\.)\d+(?=\.)")
_SECRET_KEY = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie|(?:api|access|private)[_-]?key"
    r"|(?:^|[._-])(?:pin|otp|cvv|ssn|token|card[_-]?number|phone(?:[_-]?number)?))$",
    re.IGNORECASE,
)


def policy_of(key: str) -> Policy:
    if policy := _POLICIES.get(key) or _POLICIES.get(_INDEX.sub("N", key)):
        return policy
    return Policy.CONTENT if _SECRET_KEY.search(key) else Policy.UNKNOWN
