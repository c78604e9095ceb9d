"""The ways in which text gives a value to a secret name: `password=...`, `<password>...`."""

from typing import NamedTuple

from afterlog.storage.masking.values import Looks

WORDS, MIXED, RANDOM = Looks


class Form(NamedTuple):
    """`link` is the pattern between the name and the value, and `before` what precedes the name.

    `quoted` and `bare` are how much a value with and without quotes must look like a secret, if
    the name does not ask for more. None means that the form has no such value. With `called`, the
    form is only for names in which that pattern is found. `in_code` says that source code has this
    form too, so that a bare value may be an expression.
    """

    link: str
    quoted: Looks | None
    bare: Looks | None
    masks: tuple[str, ...]
    keeps: tuple[str, ...]
    before: str = ""
    called: str = ""
    in_code: bool = False


QUOTE = r"""(?:\\*["'`]|&quot;)"""
_CLOSE = rf"{QUOTE}?\]?"
"""The end of a name that is quoted, or is a subscript."""
_SPACE = r"[ \t]{0,80}"
_NEXT_LINE = r"[ \t]*(?:\r?\n|(?:\\r)?\\n)"
_LINE_PREFIX = r"(?:[^\n]{0,160}?[\s:>|#+-])??[ \t]{0,80}"
"""Indentation, and whatever a diff, `grep`, `cat -n` or a log has put before it."""
_LINE_START = r"(?:^|\n|\\n|\d[:\t]|\xe2\x86\x92|[#>|+:\]-])[ \t]*"
_LAST_WORD = rf"(?=\S+(?:\s*$|{_NEXT_LINE}))"
_ASSIGN = r"(?:(?:[:?+]|\|\||\?\?)?=>?|<-)(?!=| [A-Z_]+=\S)"
"""Any language's sign for it, but not a comparison, nor an empty variable before the next one."""
_COLON = r":(?![:?+-]|(?<= :)')(?! +![A-Za-z]+ )(?:\*\*)?"
"""But not `::`, a shell's `${NAME:?`, psql's `:'name'`, or YAML's `: !Ref name`."""
_YAML_TAG = r"(?:!!str |&[a-z][\w-]* (?=\S+\s*(?:\n|$)))"
_CELL_BORDER = r" *(?:\||\xe2\x94\x82)"
_TYPE = (
    r"(?:\??: ?(?:&'static )?[&\w.\[\]<>|, ]{1,40}?(?= =|=[\"'])|\[\d*\]| \{ get;[^}]{0,20}\}"
    r"|(?i: (?:as )?(?:string|str|text|n?varchar\(\w+\))))"
)
_WRAPPER = (
    r"(?:(?:new )?(?:Secret\w*(?:::new|::from)?|String(?:::from)?|\[\]byte|Some|str|Buffer\.from"
    r"""|\w+\.String(?:Ptr)?|ptr\.To|(?i:password|crypt|md5))\((?=b?["'])|Field\(default=)"""
)
"""A call that only wraps a string: `SecretStr(`."""
_SETTER = (
    r"(?i:env|get|fetch|set|put|define|add|property|header|fill|type|option|string|conf|param)\w*\("
)
_SETS_A_VARIABLE = (
    r"\b(?:ENV|ARG)|#define|\b(?i:set(?:env|x|(?: --?\w+)+)|config(?:ure)? set(?: --\w+)*)|_param"
)
_NETRC = r"\b(?:machine \S+|default) login \S+|\bmachine \S+\.\S+"
_FOR_WHAT = r" (?:for|of|on) [^\n]{1,50}?"
_NOT_A_SENTENCE = (
    r"(?!(?:flag|option|argument|parameter|value|with|when|from|instead|must|will|requires?)\b)"
)
_PASSWORD = r"(?i)passw|passphrase|passcode|pwd|^pw$|senha"
_DIRECTIVE = r"^(?:[\w.]+[_.-]|require|root|bind)(?:pass|password|passwd|pw)$|^masterauth$"
_NOT_A_KEY = rf"(?!{QUOTE}[\w.-]+{QUOTE}: |.password\d\W)"
"""The next string is not itself the name of a field."""
_IN_A_CALL = rf"{_CLOSE}\]?{QUOTE}?[\w .,:|=>()\[\]]{{0,60}}?[(,|] ?(?=b?[\"']){_NOT_A_KEY}"
"""Code that leads up to the next string: `, setPassword] = useState(`."""

# fmt: off
FORMS = (
    # A default for a shell's variable
    Form(r":?[-=]|:(?![?+])", WORDS, WORDS, before=r"\$\{",
        masks=("${DB_PASSWORD:-<PW>}",), keeps=("${DB_PASSWORD:?must be set}",)),
    # ODBC
    Form(r"=\{(?=[^\s}]+\};)", None, WORDS, called="(?i)^(?:pwd|password)$",
        masks=("UID=me;PWD={<PW>};",), keeps=("UID={user};PWD={password};",)),
    # Shells, .env, INI, TOML, properties, connection strings, queries and source code
    Form(rf"{_CLOSE}{_TYPE}?{_SPACE}{_ASSIGN}{_SPACE}{_WRAPPER}?", WORDS, WORDS, in_code=True,
        masks=("DB_PASSWORD=<PW> ./run", 'password = "<PW>"', "Server=db; Pwd=<PW>; Encrypt=true",
            "/cb?access_token=<32>&state=1", "const apiKey: string = '<PW>'",
            "os.environ['X_TOKEN'] = '<PW>'", "'password' => '<PW>',", "--password=<PW>",
            'password = SecretStr("<PW>")'),
        keeps=("Client(api_key=api_key, token=self.token, secret=get_secret())",
            'api_key = os.environ["OPENAI_API_KEY"]', "DB_PASSWORD=$(cat secret.txt)",
            "GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }} API_KEY=<your key>", "PWD=/home/me/shop",
            'url = base + "?token=" + token + "&page=1"', "MODEL_KEY=gpt-5-mini",
            "DB_PASSWORD= DB_HOST=db1.example.com")),
    # YAML, JSON, headers, logs and Markdown
    Form(rf"{_CLOSE}(?:\*\*| \([\w ]{{1,20}}\))?{_SPACE}{_COLON}{_SPACE}{_YAML_TAG}?{_WRAPPER}?",
        WORDS, WORDS, in_code=True,
        masks=("POSTGRES_PASSWORD: <PW>", '{"clientSecret": "<PW>"}', r'"{\"password\":\"<PW>\"}"',
            "Authorization: Basic <24>", "**Password:** `<PW>`"),
        keeps=("def login(password: str, token: AccessToken) -> None:", "password: hashedPassword,",
            '"password": "Enter your password"', '{"token": "ETH"}',
            "--- PASS: TestParseV2Header")),
    # A value on the next line, or a YAML block
    Form(rf"{_CLOSE}{_SPACE}[:=]?(?: ?\(| \\)?(?:{_NEXT_LINE}){{1,2}}{_SPACE}(?:- )?{_LAST_WORD}",
        RANDOM, RANDOM, in_code=True,
        masks=('const apiKey =\n    "<32>";', "Here is the token:\n\n<32>"),
        keeps=("password:\n  type: string", "DB_PASSWORD=\nDB_HOST=db1.example.com")),
    Form(rf"{_CLOSE}{_SPACE}=(?: ?\(| \\)?{_NEXT_LINE}[ \t]+", WORDS, None,
        masks=('PASSWORD = (\n    "<PW>"\n)',), keeps=("PASSWORD = (\n    read_password()\n)",)),
    Form(rf"{QUOTE} \{{[^{{}}]{{0,300}}?\bdefault{_SPACE}= ", WORDS, None,
        masks=('variable "db_password" {\n  default = "<PW>"\n}',),
        keeps=('variable "db_password" {\n  type = string\n}',)),
    Form(rf": [|>]-?{_NEXT_LINE}{_SPACE}", None, WORDS,
        masks=("password: >-\n  <PW>\nuser: me",),
        keeps=("password: |\n  {{ .Values.password }}",)),
    # A comparison, and a default in source code
    Form(rf"{_CLOSE} ?(?:[=!]==?|\.equals\() ?", WORDS, None,
        masks=('if password == "<PW>": enter()',), keeps=('typeof password === "string"',)),
    Form(rf"""{_CLOSE}\)? (?:\|\||\?\?|\?:|or|(?<=\) )\{{) (?!`)""", WORDS, None,
        masks=('process.env.JWT_SECRET || "<PW>"',), keeps=('process.env.JWT_SECRET ?? ""',)),
    # The arguments of a call, and pairs
    Form(rf"{QUOTE}\s*,\s*(?:default ?[=:] ?)?", WORDS, None,
        before=rf"{_SETTER} ?{QUOTE}[#-]*",
        masks=('os.getenv("DB_PASSWORD", "<PW>")', "define('DB_PASSWORD', '<PW>');"),
        keeps=('os.getenv("DB_PASSWORD", "")',)),
    Form(rf"{QUOTE}(?:, with:)? ", WORDS, None, before=rf"\b(?:set|fill_in) {QUOTE}[\w:]*",
        masks=('dotnet user-secrets set "Db:Password" "<PW>"',), keeps=('set "Password" first',)),
    Form(rf"{QUOTE}\s*,\s*(?!`){_NOT_A_KEY}", MIXED, None,
        masks=("[(b'x-api-key', b'<32>')]",),
        keeps=('["auth", "billing"]', '["password", "email"]', '["password", "password2"]')),
    Form(rf"{_CLOSE}{QUOTE}?\)+\.(?:fill|type|send_?[kK]eys|toBe|toEqual)\(", WORDS, None,
        masks=("page.getByLabel('Password').fill('<PW>')",),
        keeps=("page.getByLabel('Password').fill(password)",)),
    Form(r"\(", WORDS, None,
        called=r"(?i)(?:^|\.)(?:set|with|hash|check|verify)?_?(?:password|client_?secret|api_?key)$",
        masks=('config.setPassword("<PW>")',), keeps=('vault.getSecret("stripe-live")',)),
    Form(r"[({]", RANDOM, None,
        masks=('AzureKeyCredential("<32>")',), keeps=('readToken("production")',)),
    # A name and a value that are themselves named
    Form(rf"{QUOTE}?(?:[,;]|: ?\{{)?(?:{_NEXT_LINE}{_LINE_PREFIX}|{_SPACE})"
        rf"(?:{QUOTE}?(?i:(?:parameter|\w+:)?value){QUOTE}?{_SPACE}[:=]{_SPACE}"
        r"|--(?:value|secret-string|body)[ =])", WORDS, WORDS, in_code=True,
        masks=("- name: DB_PASSWORD\n  value: <PW>", '{"name":"API_KEY","value":"<PW>"}',
            '<add key="Password" value="<PW>"/>', "gh secret set DB_PASSWORD --body <PW>"),
        keeps=("- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:",
            "the password value is bad")),
    # A part of a multipart form
    Form(rf"{QUOTE}{_NEXT_LINE}{_NEXT_LINE}", None, WORDS, before=rf"form-data; name={QUOTE}",
        masks=('form-data; name="password"\r\n\r\n<PW>\r\n',),
        keeps=('form-data; name="password"\r\n\r\n\r\n',)),
    # XML
    Form(r"""(?:"?(?: [\w:]+="[^"]{0,60}"){0,4}>|(?:</\w+>|">)\s*<(?:string|value)>)"""
        r"\s*(?:<!\[CDATA\[)?(?=[^\s<]\S{0,4000}?\s*</)", None, WORDS,
        before=r"""<[\w:]*|(?:name|key)="|<(?:key|name)>""",
        masks=("<password><PW></password>", "<key>Password</key>\n<string><PW></string>"),
        keeps=("<password>${env.PASSWORD}</password>", '<label for="password">Choose one</label>')),
    # An option's argument
    Form(rf"""(?:[ \t]|["'], ?(?=["']))(?!["']?-){_NOT_A_SENTENCE}""", WORDS, WORDS,
        before=r"""(?:^|[\s'"`])--?""",
        masks=("deploy --password <PW> --fast", '["--token", "<32>"]', "keytool -storepass <PW>"),
        keeps=("Pass --password to authenticate.", "login --password --verbose")),
    # A statement that sets it
    Form(r"[ \t]+(?!=)", WORDS, WORDS,
        before=rf"(?:{_SETS_A_VARIABLE}|{_NETRC})\s+",
        masks=("ENV DB_PASSWORD <PW>", "set -gx DB_PASSWORD <PW>",
            "machine box login me password <PW>"),
        keeps=("ENV DB_PASSWORD $DB_PASSWORD", "the login and password fields")),
    Form(rf"""[ \t]+(?:{_LAST_WORD}|(?=["']))""", WORDS, WORDS, called=_DIRECTIVE,
        before=_LINE_START,
        masks=("requirepass <PW>\n", "  auth_pass <PW>"), keeps=("requirepass is not set\n",)),
    Form(rf"[ \t]+{_LAST_WORD}", WORDS, WORDS, called="^password$",
        before=rf"\b(?:login|user) \S+{_NEXT_LINE}{_LINE_PREFIX}",
        masks=("machine box\n  login me\n  password <PW>",), keeps=("# password reset\n",)),
    # SQL
    Form(r"""(?i: for \S+ ?=| by)? +(?i:password\()?(?!"\$[a-z_]+")""", WORDS, None,
        called=r"(?i)password$",
        masks=("CREATE USER me WITH PASSWORD '<PW>';", "SET PASSWORD FOR me = '<PW>'"),
        keeps=("ALTER USER me PASSWORD NULL",)),
    # A URL inside a URL
    Form(r"(?:%22|%5D)?(?:%3[AD]|(?<=%5D)=)(?:%22)?", None, WORDS,
        masks=("next=%2Flogin%3Fpassword%3D<16>",), keeps=("password%3D&user=me",)),
    # The next string in a line of code
    Form(_IN_A_CALL, MIXED, None, called=_PASSWORD + "|secret",
        masks=("'password' => Hash::make('<PW>')", 'setopt(curl, CURLOPT_PASSWORD, "<PW>");'),
        keeps=("checkPassword(user, 'ada1815@example.com')",)),
    # A sentence, a log or a table
    Form(r" is (?=(?:[A-Z][a-z]{2,}){2,}\b|(?:[a-z]{3,}-){2,}[a-z])", None, WORDS, called=_PASSWORD,
        masks=("the password is <letters>",), keeps=("the password is case-sensitive",)),
    Form(rf"{QUOTE}?(?:{_FOR_WHAT})?(?: ist?| was|'s| to| should be| as)"
        r"(?: now| still| just| set to)?:? +", WORDS, MIXED, called=_PASSWORD, in_code=True,
        masks=("The password for the staging database is <PW>", "change my password to '<PW>'"),
        keeps=("The password is required.", "the password is base64-encoded")),
    Form(rf"(?: [^\n:]{{0,30}}?\bfor [^\n:]{{1,50}}:|{QUOTE}?{_CELL_BORDER}| -)?[ \t]+",
        MIXED, MIXED, called=_PASSWORD, in_code=True,
        masks=("log in with password <PW>", "| password | <PW> |", "Password for me: <PW>"),
        keeps=("the password sha256 is stored",)),
    Form(rf"{QUOTE}?(?:{_FOR_WHAT}(?: is|:)| is:?| to|{_CELL_BORDER}| -)?[ \t]+",
        RANDOM, RANDOM, in_code=True,
        masks=("Your API key is <32>", "aws_secret_access_key  <40>"),
        keeps=("the token v2 request", "added auth 9fceb02")),
)
# fmt: on
